"""Marking by hand: write-ups, marks, comments on lines, and their release."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem

revision = "0005"
down_revision = "0004"

_TIME = sa.DateTime(timezone=True)


def _key(table: str, column: str, to: str) -> list[SchemaItem]:
    return [
        sa.Column(column, sa.Integer, nullable=False),
        sa.ForeignKeyConstraint([column], [to], name=f"fk_{table}_{column}"),
    ]


def _about_a_student(table: str) -> list[SchemaItem]:
    return [*_key(table, "assignment_id", "assignments.id"), *_key(table, "user_id", "users.id")]


def _stamped(table: str) -> list[SchemaItem]:
    return [sa.Column("created_at", _TIME, nullable=False), sa.PrimaryKeyConstraint("id", name=f"pk_{table}")]


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{columns[0]}", table, list(columns))


def upgrade() -> None:
    op.add_column("assignments", sa.Column("marks_released_at", _TIME))
    table = "write_ups"
    op.create_table(
        table,
        sa.Column("id", sa.String, nullable=False),
        *_key(table, "course_id", "courses.id"),
        *_about_a_student(table),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("file_name", sa.String),
        sa.Column("size", sa.Integer, nullable=False),
        *_stamped(table),
        sa.Column("data", sa.LargeBinary, nullable=False),  # last, or SQLite reads through it for the others
    )
    table = "hand_marks"
    op.create_table(
        table,
        sa.Column("id", sa.Integer, nullable=False),
        *_about_a_student(table),
        *_key(table, "author_id", "users.id"),
        sa.Column("scores", sa.JSON, nullable=False),
        sa.Column("feedback", sa.String, nullable=False),
        sa.Column("work_version", sa.String, nullable=False),
        *_stamped(table),
    )
    table = "marking_turns"
    op.create_table(
        table,
        sa.Column("id", sa.Integer, nullable=False),
        *_about_a_student(table),
        *_key(table, "marker_id", "users.id"),
        *_stamped(table),
    )
    table = "line_comments"
    op.create_table(
        table,
        sa.Column("id", sa.Integer, nullable=False),
        *_key(table, "submission_number", "submissions.number"),
        *_key(table, "author_id", "users.id"),
        sa.Column("path", sa.String, nullable=False),
        sa.Column("line", sa.Integer, nullable=False),
        sa.Column("text", sa.String, nullable=False),
        *_stamped(table),
        sqlite_autoincrement=True,
    )
    for table in ("write_ups", "hand_marks"):
        _index(table, "assignment_id", "user_id")
        _index(table, "user_id")
    _index("marking_turns", "assignment_id")
    _index("line_comments", "submission_number")
