"""Accounts, the durable queue, drafts, assignments and rejudges."""

import secrets
import unicodedata
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TIME = sa.DateTime(timezone=True)
_OUTCOME = {
    "mistake": sa.String,
    "share_groups": sa.Double,
    "share_example": sa.Double,
    "device": sa.String,
    "speed": sa.Double,
}
_ROWS_AT_ONCE = 1000


def _create(
    table: str, key: list[str], required: dict[str, Any], optional: dict[str, Any], **references: str
) -> sa.Table:
    return op.create_table(
        table,
        *(
            sa.Column(name, type_, nullable=False)
            for name, type_ in (required | {"created_at": _TIME}).items()
        ),
        *(sa.Column(name, type_) for name, type_ in optional.items()),
        sa.PrimaryKeyConstraint(*key, name=f"pk_{table}"),
        *(
            sa.ForeignKeyConstraint([name], [to], name=f"fk_{table}_{name}")
            for name, to in references.items()
        ),
    )


def _add(table: str, optional: dict[str, Any], **defaults: str | bool) -> None:
    for name, type_ in optional.items():
        op.add_column(table, sa.Column(name, type_))
    for name, value in defaults.items():
        default = value if isinstance(value, str) else sa.text(str(value).lower())
        kind = sa.String() if isinstance(value, str) else sa.Boolean()
        op.add_column(table, sa.Column(name, kind, nullable=False, server_default=default))


def _index(table: str, *columns: str, unique: bool = False) -> None:
    op.create_index(f"ix_{table}_{columns[0]}", table, list(columns), unique=unique)


def _strings(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, sa.String)


def _integers(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, sa.Integer)


def upgrade() -> None:
    _accounts()
    _course()
    _queue()
    _summarise_grades()


def _accounts() -> None:
    table = _create("secrets", ["name"], _strings("name", "value"), {})
    values = {"deployment": secrets.token_hex(8), "signing": secrets.token_hex(32)}
    op.bulk_insert(
        table,
        [{"name": name, "value": value, "created_at": datetime.now(UTC)} for name, value in values.items()],
    )
    details = ("display_name", "email", "section", "canvas_id", "sis_id", "sis_login")
    _add(
        "users",
        _strings("password_hash", "oidc_subject", *details),
        folded_name="",
        active=True,
        shows_name=False,
    )
    users = sa.table("users", sa.column("id"), sa.column("name"), sa.column("folded_name"))
    for user_id, name in op.get_bind().execute(sa.select(users.c.id, users.c.name)).all():
        folded = unicodedata.normalize("NFC", name).casefold()
        op.execute(users.update().where(users.c.id == user_id).values(folded_name=folded))
    _index("users", "folded_name")
    _index("users", "oidc_subject", unique=True)
    _add(
        "tokens",
        {"expires_at": _TIME, **_integers("per_minute", "max_queued"), "priority": sa.String},
        kind="api",
        label="",
    )
    _index("tokens", "user_id")
    _create("sign_in_attempts", ["id"], _integers("id") | _strings("address", "name_sha256"), {})
    _index("sign_in_attempts", "address")
    _index("sign_in_attempts", "name_sha256")


def _course() -> None:
    _add("problems", {}, bundled=True, practice=True, released=False, leaderboard=False)
    _create(
        "drafts",
        ["id"],
        _strings("id", "slug", "status", "progress")
        | {"user_id": sa.Integer, "files": sa.JSON, "publishes": sa.Boolean},
        {"check": sa.JSON, "version_id": sa.String},
        user_id="users.id",
        version_id="problem_versions.id",
    )
    op.create_table(
        "assignments",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("slug", sa.String, nullable=False),
        sa.Column("terms", sa.JSON, nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_assignments"),
        sa.UniqueConstraint("slug", name="uq_assignments_slug"),
    )
    _add("submissions", _strings("file_name", "idempotency_key") | _integers("assignment_id", "allowance"))
    _index("submissions", "assignment_id", "number")
    _index("submissions", "idempotency_key", "user_id", unique=True)
    op.create_index("ix_submissions_recent", "submissions", ["user_id", "created_at"])
    _add("grades", _OUTCOME)
    _create(
        "adjustments",
        ["id"],
        _integers("id", "assignment_id", "user_id", "author_id") | _strings("kind", "reason"),
        {
            "due_at": _TIME,
            "extra_attempts": sa.Integer,
            "score": sa.Double,
            **_strings("problem", "submission_id"),
        },
        assignment_id="assignments.id",
        user_id="users.id",
        author_id="users.id",
    )
    _index("adjustments", "assignment_id")
    _index("adjustments", "user_id")
    _create(
        "rejudges",
        ["id"],
        _strings("id", "problem", "problem_version_id") | _integers("user_id", "total"),
        {"applied_at": _TIME},
        problem="problems.slug",
        problem_version_id="problem_versions.id",
        user_id="users.id",
    )
    _create(
        "regrades",
        ["rejudge_id", "submission_number"],
        _strings("rejudge_id", "problem_version_id", "verdict")
        | {"submission_number": sa.Integer, "report": sa.JSON},
        _OUTCOME | _integers("earlier_grade_id"),
        rejudge_id="rejudges.id",
        submission_number="submissions.number",
        problem_version_id="problem_versions.id",
        earlier_grade_id="grades.id",
    )


def _queue() -> None:
    _create(
        "jobs",
        ["id"],
        _integers("id", "user_id", "priority", "tries")
        | {"kind": sa.String, "needs_gpu": sa.Boolean, "is_slow": sa.Boolean},
        _integers("submission_number") | _strings("rejudge_id", "draft_id", "workflow_id", "worker_id"),
        user_id="users.id",
        submission_number="submissions.number",
        rejudge_id="rejudges.id",
        draft_id="drafts.id",
    )
    for columns in (
        ("kind", "user_id"),
        ("priority", "id"),
        ("submission_number",),
        ("workflow_id",),
        ("worker_id",),
    ):
        _index("jobs", *columns)
    _create(
        "workers",
        ["id"],
        _strings("id", "host", "process_space", "state", "detail", "device", "sandbox")
        | _integers("pid", "slots")
        | {"has_gpu": sa.Boolean, "seen_at": _TIME},
        {"tested_at": _TIME},
    )
    op.execute("UPDATE submissions SET status = 'queued' WHERE status = 'running'")
    op.execute(
        "INSERT INTO jobs (kind, user_id, submission_number, priority, tries, needs_gpu, is_slow, created_at) "
        "SELECT mode, user_id, number, 1, 0, false, mode = 'profile', created_at "
        "FROM submissions WHERE status = 'queued' ORDER BY number"
    )


def _summarise_grades() -> None:
    """They belong to no assignment, so they need no shares."""
    grades = sa.table("grades", sa.column("id"), sa.column("report", sa.JSON), *map(sa.column, _OUTCOME))
    page, last = sa.select(grades.c.id, grades.c.report).order_by(grades.c.id).limit(_ROWS_AT_ONCE), 0
    while rows := op.get_bind().execute(page.where(grades.c.id > last)).all():
        for last, report in rows:
            errors = [item["code"] for item in report["findings"] if item["severity"] == "error"]
            largest: dict[str, Any] = max(
                report["performance"], key=lambda item: item["bytes_minimum"], default={}
            )
            summary = {
                "mistake": errors[0] if errors else None,
                "device": report["timing"]["device"],
                "speed": None if report["timing"]["disturbed"] else largest.get("speed_vs_reference"),
            }
            op.get_bind().execute(grades.update().where(grades.c.id == last).values(summary))
