"""Users, tokens, problems and their versions, submissions, grades and events."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _create(
    table: str, key: list[str], columns: dict[str, Any], unique: str | None = None, **references: str
) -> None:
    columns = {**columns, "created_at": sa.DateTime(timezone=True)}
    op.create_table(
        table,
        *(sa.Column(name, type_, nullable=False) for name, type_ in columns.items()),
        sa.PrimaryKeyConstraint(*key, name=f"pk_{table}"),
        *([sa.UniqueConstraint(unique, name=f"uq_{table}_{unique}")] if unique else []),
        *(
            sa.ForeignKeyConstraint([name], [to], name=f"fk_{table}_{name}")
            for name, to in references.items()
        ),
    )


def upgrade() -> None:
    _create("users", ["id"], {"id": sa.Integer, "name": sa.String, "role": sa.String}, unique="name")
    _create(
        "tokens",
        ["id"],
        {"id": sa.Integer, "user_id": sa.Integer, "sha256": sa.String},
        unique="sha256",
        user_id="users.id",
    )
    _create("problem_versions", ["id"], {"id": sa.String, "slug": sa.String, "files": sa.JSON})
    _create(
        "problems", ["slug"], {"slug": sa.String, "version_id": sa.String}, version_id="problem_versions.id"
    )
    _create(
        "submissions",
        ["number"],
        {
            "number": sa.Integer,
            "id": sa.String,
            "user_id": sa.Integer,
            "problem": sa.String,
            "problem_version_id": sa.String,
            "mode": sa.String,
            "seed": sa.BigInteger,
            "status": sa.String,
            "source": sa.LargeBinary,
        },
        unique="id",
        user_id="users.id",
        problem="problems.slug",
        problem_version_id="problem_versions.id",
    )
    _create(
        "grades",
        ["id"],
        {
            "id": sa.Integer,
            "submission_number": sa.Integer,
            "problem_version_id": sa.String,
            "verdict": sa.String,
            "report": sa.JSON,
        },
        submission_number="submissions.number",
        problem_version_id="problem_versions.id",
    )
    _create(
        "events",
        ["submission_number", "number"],
        {"submission_number": sa.Integer, "number": sa.Integer, "kind": sa.String, "data": sa.JSON},
        submission_number="submissions.number",
    )
    op.create_index("ix_submissions_user_id", "submissions", ["user_id", "number"])
    op.create_index("ix_submissions_problem", "submissions", ["problem", "number"])
    op.create_index("ix_submissions_status", "submissions", ["status"])
    op.create_index("ix_grades_submission_number", "grades", ["submission_number"])
