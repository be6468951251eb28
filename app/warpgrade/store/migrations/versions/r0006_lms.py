"""LTI: our keys, platforms, their courses and members, and the outbox of marks."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_TIME = sa.DateTime(timezone=True)


def _table(
    name: str,
    required: dict[str, Any],
    optional: dict[str, Any],
    *,
    key: tuple[str, ...] = ("id",),
    unique: tuple[str, ...] = (),
    refers: dict[str, str] | None = None,
    **options: Any,
) -> None:
    op.create_table(
        name,
        *(sa.Column(column, kind, nullable=False) for column, kind in required.items()),
        *(sa.Column(column, kind) for column, kind in optional.items()),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint(*key, name=f"pk_{name}"),
        *([sa.UniqueConstraint(*unique, name=f"uq_{name}_{unique[0]}")] if unique else []),
        *(
            sa.ForeignKeyConstraint(
                [column],
                [f"{table}.id"],
                name=f"fk_{name}_{column}",
                ondelete=None if table in ("courses", "users") else "CASCADE",
            )
            for column, table in (refers or {}).items()
        ),
        **options,
    )


def _each(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


def upgrade() -> None:
    op.add_column(
        "accounts", sa.Column("uses_lms", sa.Boolean, nullable=False, server_default=sa.text("false"))
    )
    _table("lms_keys", {"id": sa.Integer, "pem": sa.String}, {})
    _table(
        "lms_platforms",
        {"id": sa.Integer, "deployments": sa.JSON}
        | _each(sa.String, "title issuer client_id authorisation_url token_url keys_url")
        | _each(sa.Boolean, "trusts_email trusts_student_id"),
        {"token_audience": sa.String},
        unique=("issuer", "client_id"),
        sqlite_autoincrement=True,
    )
    _table(
        "lms_passes",
        _each(sa.String, "sha256 kind") | {"expires_at": _TIME},
        {"data": sa.JSON},
        key=("sha256",),
    )
    _table(
        "lms_contexts",
        _each(sa.Integer, "id course_id platform_id roster_doubts failures")
        | _each(sa.String, "key title")
        | _each(sa.Boolean, "is_connected is_changed is_taken")
        | _each(_TIME, "roster_due_at held_until"),
        _each(sa.String, "roster_url columns_url roster_fault fault ticket")
        | _each(_TIME, "roster_read_at compared_at retry_at due_at"),
        unique=("platform_id", "key", "course_id"),
        refers={"course_id": "courses", "platform_id": "lms_platforms"},
        sqlite_autoincrement=True,
    )
    _table(
        "lms_members",
        _each(sa.Integer, "id context_id user_id") | {"subject": sa.String},
        {"role": sa.String, "launched_at": _TIME},
        unique=("context_id", "subject"),
        refers={"context_id": "lms_contexts", "user_id": "users"},
    )
    _table(
        "lms_columns",
        _each(sa.Integer, "id context_id assignment_id") | {"url": sa.String},
        {},
        unique=("context_id", "url"),
        refers={"context_id": "lms_contexts", "assignment_id": "assignments"},
        sqlite_autoincrement=True,
    )
    _table(
        "lms_marks",
        _each(sa.Integer, "column_id member_id failures") | {"points": sa.Double, "state": sa.String},
        {"score": sa.Double, "cause": sa.String} | _each(_TIME, "submitted_at retry_at stamp"),
        key=("column_id", "member_id"),
        refers={"column_id": "lms_columns", "member_id": "lms_members"},
    )
    for table, *columns in (
        ("lms_passes", "expires_at"),
        ("lms_members", "user_id"),
        ("lms_members", "subject"),
        ("lms_marks", "member_id"),
        ("lms_marks", "column_id", "retry_at"),
    ):
        op.create_index(f"ix_{table}_{columns[0]}", table, columns)
