"""The tables. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    MetaData,
    TypeDecorator,
    func,
    select,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


def now() -> datetime:
    return datetime.now(UTC)


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets the time zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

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
    type_annotation_map = {datetime: UtcTime}  # noqa: RUF012

    created_at: Mapped[datetime] = mapped_column(default=now, sort_order=1)


class Secret(Row):
    """Random values that all of a deployment's processes share."""

    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class User(Row):
    __tablename__ = "users"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    folded_name: Mapped[str] = mapped_column(index=True, server_default="")
    role: Mapped[str]
    active: Mapped[bool] = mapped_column(default=True, server_default=text("true"))
    password_hash: Mapped[str | None]
    oidc_subject: Mapped[str | None] = mapped_column(unique=True, index=True)
    display_name: Mapped[str | None]
    email: Mapped[str | None]
    section: Mapped[str | None]
    canvas_id: Mapped[str | None]
    sis_id: Mapped[str | None]
    sis_login: Mapped[str | None]
    shows_name: Mapped[bool] = mapped_column(default=False, server_default=text("false"))

    @property
    def has_joined(self) -> bool:
        return bool(self.password_hash or self.oidc_subject)

    @property
    def is_staff(self) -> bool:
        return self.role in ("ta", "instructor")

    @property
    def is_instructor(self) -> bool:
        return self.role == "instructor"


class Token(Row):
    """An API token, a browser's session, or an invitation or reset link."""

    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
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


class ProblemVersion(Row):
    """Never changed once written. Its id is a hash of its content."""

    __tablename__ = "problem_versions"

    id: Mapped[str] = mapped_column(primary_key=True)
    slug: Mapped[str]
    files: Mapped[dict[str, str]] = mapped_column(JSON)
    author_id: Mapped[int | None]  # None if it came with warpgrade


class CurrentProblem(Row):
    __tablename__ = "problems"

    slug: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    bundled: Mapped[bool] = mapped_column(server_default=text("true"))
    practice: Mapped[bool] = mapped_column(server_default=text("true"))
    released: Mapped[bool] = mapped_column(default=False, server_default=text("false"))
    leaderboard: Mapped[bool] = mapped_column(default=False, server_default=text("false"))
    retired: Mapped[bool] = mapped_column(default=False, server_default=text("false"))


class ProblemCheck(Row):
    """A problem's files, on their way through the check. The table and the API's routes call it a draft."""

    __tablename__ = "drafts"

    id: Mapped[str] = mapped_column(primary_key=True)
    slug: Mapped[str]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    files: Mapped[dict[str, str]] = mapped_column(JSON, deferred=True)
    publishes: Mapped[bool]  # as soon as the check has passed
    status: Mapped[str]
    progress: Mapped[str] = mapped_column(default="")
    check: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    version_id: Mapped[str | None] = mapped_column(ForeignKey("problem_versions.id"))
    base_version_id: Mapped[str | None]  # the version that its files are an edit of
    left_out: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))  # of its zip
    cancelled: Mapped[bool] = mapped_column(default=False, server_default=text("false"))
    discarded: Mapped[bool] = mapped_column(default=False, server_default=text("false"))


class WorkingCopy(Row):
    """A problem's files, as they stand in one instructor's editor."""

    __tablename__ = "working_copies"

    id: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    slug: Mapped[str]
    files: Mapped[dict[str, str]] = mapped_column(JSON, deferred=True)
    base_version_id: Mapped[str | None]
    check_id: Mapped[str | None]  # the last check of them
    saved_at: Mapped[datetime]


class Assignment(Row):
    __tablename__ = "assignments"

    id: Mapped[int] = mapped_column(primary_key=True)
    slug: Mapped[str] = mapped_column(unique=True)
    terms: Mapped[dict[str, Any]] = mapped_column(JSON)


class Submission(Row):
    __tablename__ = "submissions"
    __table_args__ = (
        Index(None, "user_id", "number"),
        Index(None, "problem", "number"),
        Index(None, "assignment_id", "number"),
        Index(None, "idempotency_key", "user_id", unique=True),
        Index("ix_submissions_recent", "user_id", "created_at"),
    )

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    problem: Mapped[str] = mapped_column(ForeignKey("problems.slug"))
    problem_version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    mode: Mapped[str]
    seed: Mapped[int] = mapped_column(BigInteger)
    status: Mapped[str] = mapped_column(index=True)
    source: Mapped[bytes] = mapped_column(deferred=True)  # as it was sent
    file_name: Mapped[str | None]
    assignment_id: Mapped[int | None]
    allowance: Mapped[int | None]  # the token whose own limits it counts against
    idempotency_key: Mapped[str | None]


class Outcome:
    """A report, and what of it scores and lists need."""

    problem_version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    verdict: Mapped[str]
    mistake: Mapped[str | None]
    share_groups: Mapped[float | None]
    share_example: Mapped[float | None]
    device: Mapped[str | None]
    speed: Mapped[float | None]  # the reference's time ÷ the submission's
    timed_version_id: Mapped[str | None]  # the version on which it had its turn on an undisturbed GPU
    report: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True, sort_order=2)


class Grade(Outcome, Row):
    """A submission may have several. The latest counts."""

    __tablename__ = "grades"

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_number: Mapped[int] = mapped_column(ForeignKey("submissions.number"), index=True)


_ANY_GRADE = Grade.__table__.alias("any_grade")
IS_LATEST_GRADE = (
    Grade.id
    == (
        select(func.max(_ANY_GRADE.c.id))
        .where(_ANY_GRADE.c.submission_number == Submission.number)
        .correlate(Submission)
    ).scalar_subquery()
)
AWAITS_TIME = (Grade.verdict == "accepted") & Grade.timed_version_id.is_distinct_from(
    Grade.problem_version_id
)


class Event(Row):
    __tablename__ = "events"

    submission_number: Mapped[int] = mapped_column(ForeignKey("submissions.number"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    data: Mapped[dict[str, Any]] = mapped_column(JSON)


class Adjustment(Row):
    """The log of extensions, overrides and returned attempts. Never changed: a later entry outranks an earlier."""

    __tablename__ = "adjustments"

    id: Mapped[int] = mapped_column(primary_key=True)
    assignment_id: Mapped[int] = mapped_column(ForeignKey("assignments.id"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    kind: Mapped[str]
    reason: Mapped[str]
    due_at: Mapped[datetime | None]
    extra_attempts: Mapped[int | None]
    problem: Mapped[str | None]
    score: Mapped[float | None]
    submission_id: Mapped[str | None]


class Rejudge(Row):
    __tablename__ = "rejudges"

    id: Mapped[str] = mapped_column(primary_key=True)
    problem: Mapped[str] = mapped_column(ForeignKey("problems.slug"))
    problem_version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    total: Mapped[int]
    applied_at: Mapped[datetime | None]


class Regrade(Outcome, Row):
    """What a rejudge found. It counts only once it is copied to the grades."""

    __tablename__ = "regrades"

    rejudge_id: Mapped[str] = mapped_column(ForeignKey("rejudges.id"), primary_key=True)
    submission_number: Mapped[int] = mapped_column(ForeignKey("submissions.number"), primary_key=True)
    earlier_grade_id: Mapped[int | None] = mapped_column(ForeignKey("grades.id"))  # set when it is applied


class Job(Row):
    """Work that is not finished. Its row is deleted in the transaction that stores its result."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "kind", "user_id"), Index(None, "priority", "id"))

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]  # sample, full, profile, rejudge, timing or check
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    submission_number: Mapped[int | None] = mapped_column(ForeignKey("submissions.number"), index=True)
    rejudge_id: Mapped[str | None] = mapped_column(ForeignKey("rejudges.id"))
    check_id: Mapped[str | None] = mapped_column("draft_id", ForeignKey("drafts.id"))
    priority: Mapped[int]
    needs_gpu: Mapped[bool] = mapped_column(default=False)
    is_slow: Mapped[bool] = mapped_column(default=False)
    tries: Mapped[int] = mapped_column(default=0)  # begun, and never finished
    failures: Mapped[int] = mapped_column(default=0, server_default=text("0"))  # of the grader's
    retry_at: Mapped[datetime | None]
    ticket: Mapped[str | None] = mapped_column("workflow_id", index=True)  # new each time that it is queued
    offered_to: Mapped[str] = mapped_column(default="", server_default="")  # crews' names, a space after each
    worker_id: Mapped[str | None] = mapped_column(index=True)


class Worker(Row):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    process_space: Mapped[str]  # the same for processes that can see each other's ids
    pid: Mapped[int]
    state: Mapped[str]  # starting, ready, failed or draining
    detail: Mapped[str] = mapped_column(default="")
    device: Mapped[str] = mapped_column(default="")
    has_gpu: Mapped[bool] = mapped_column(default=False)
    sandbox: Mapped[str] = mapped_column(default="")
    slots: Mapped[int] = mapped_column(default=0)
    seen_at: Mapped[datetime]
    tested_at: Mapped[datetime | None]


class WorkspaceDraft(Row):
    """A student's code as it stood in the editor. The latest that is not set aside is their draft."""

    __tablename__ = "workspace_drafts"
    __table_args__ = (Index(None, "user_id", "problem"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    problem: Mapped[str]
    source: Mapped[bytes]
    stretch: Mapped[str]  # names one stretch of typing in one tab, whose saves share a row
    is_set_aside: Mapped[bool]  # it was typed over an older draft, so it did not replace the newer
    saved_at: Mapped[datetime]


class SentForm(Row):
    """A form that has been acted on, and its answer, which only the form itself can decrypt."""

    __tablename__ = "sent_forms"

    id: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int | None] = mapped_column(index=True)
    answer: Mapped[bytes | None]  # None while it is acted on, and empty if the answer is lost
