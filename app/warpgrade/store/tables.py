"""The tables. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, ForeignKey, Index, MetaData, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets the time zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Row(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )

    created_at: Mapped[datetime] = mapped_column(UtcTime, default=lambda: datetime.now(UTC), sort_order=1)


class User(Row):
    __tablename__ = "users"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]

    @property
    def is_staff(self) -> bool:
        return self.role in ("ta", "instructor")


class Token(Row):
    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    sha256: Mapped[str] = mapped_column(unique=True)


class ProblemVersion(Row):
    """Never changed once written. Its id is a hash of its content."""

    __tablename__ = "problem_versions"

    id: Mapped[str] = mapped_column(primary_key=True)
    slug: Mapped[str]
    files: Mapped[dict[str, str]] = mapped_column(JSON)


class CurrentProblem(Row):
    __tablename__ = "problems"

    slug: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))


class Submission(Row):
    __tablename__ = "submissions"
    __table_args__ = (Index(None, "user_id", "number"), Index(None, "problem", "number"))

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    problem: Mapped[str] = mapped_column(ForeignKey("problems.slug"))
    problem_version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    mode: Mapped[str]
    seed: Mapped[int] = mapped_column(BigInteger)
    status: Mapped[str] = mapped_column(index=True)
    source: Mapped[bytes] = mapped_column(deferred=True)  # as it was sent


class Grade(Row):
    """A submission may have several. The latest counts."""

    __tablename__ = "grades"

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_number: Mapped[int] = mapped_column(ForeignKey("submissions.number"), index=True)
    problem_version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    verdict: Mapped[str]
    report: Mapped[dict[str, Any]] = mapped_column(JSON)


class Event(Row):
    __tablename__ = "events"

    submission_number: Mapped[int] = mapped_column(ForeignKey("submissions.number"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    data: Mapped[dict[str, Any]] = mapped_column(JSON)
