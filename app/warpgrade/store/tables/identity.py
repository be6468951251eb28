"""Accounts, and the ways to sign in to one. These belong to no course."""

from datetime import datetime

from sqlalchemy import ForeignKey, text
from sqlalchemy.orm import Mapped, mapped_column

from warpgrade.store.tables.base import Row, owner_key


class Secret(Row):
    """Random values that all of a deployment's processes share."""

    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class Account(Row):
    """A person. What they are in one course is a `User`."""

    __tablename__ = "accounts"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    folded_name: Mapped[str] = mapped_column(index=True)
    is_admin: Mapped[bool] = mapped_column(default=False)
    password_hash: Mapped[str | None]
    oidc_subject: Mapped[str | None] = mapped_column(unique=True)
    uses_lms: Mapped[bool] = mapped_column(default=False, server_default=text("false"))
    # Single sign-on finds the account by these, so only those who may vouch for it can set them.
    email: Mapped[str | None]
    sis_login: Mapped[str | None]

    @property
    def has_joined(self) -> bool:
        return bool(self.password_hash or self.oidc_subject or self.uses_lms)


class Token(Row):
    """An API token, a browser's session, or an invitation or reset link."""

    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"), index=True)
    # With a user, it holds in that user's course alone, or is that course's link.
    user_id: Mapped[int | None] = mapped_column(owner_key(), index=True)
    sha256: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str] = mapped_column(server_default="api")
    label: Mapped[str] = mapped_column(default="", server_default="")
    expires_at: Mapped[datetime | None]
    per_minute: Mapped[int | None]
    max_queued: Mapped[int | None]
    priority: Mapped[str | None]


class SignInAttempt(Row):
    """Written before a password is checked, and deleted if it was right."""

    __tablename__ = "sign_in_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    address: Mapped[str] = mapped_column(index=True)
    name_sha256: Mapped[str] = mapped_column(index=True)  # people type passwords there by mistake


class SentForm(Row):
    """A form that has been acted on, and its answer, which only the form itself can decrypt."""

    __tablename__ = "sent_forms"

    id: Mapped[str] = mapped_column(primary_key=True)
    account_id: Mapped[int | None] = mapped_column("user_id", index=True)
    answer: Mapped[bytes | None]  # None while it is acted on, and empty if the answer is lost
