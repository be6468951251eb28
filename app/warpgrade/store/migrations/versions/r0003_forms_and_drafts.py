"""Drafts, working copies, the history of problems, sent forms, jobs' retries, and the version of each speed."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "workspace_drafts",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("user_id", sa.Integer, nullable=False),
        sa.Column("problem", sa.String, nullable=False),
        sa.Column("source", sa.LargeBinary, nullable=False),
        sa.Column("stretch", sa.String, nullable=False),
        sa.Column("is_set_aside", sa.Boolean, nullable=False),
        sa.Column("saved_at", _TIME, nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workspace_drafts"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_workspace_drafts_user_id"),
    )
    op.create_index("ix_workspace_drafts_user_id", "workspace_drafts", ["user_id", "problem"])
    op.create_table(
        "sent_forms",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("user_id", sa.Integer),
        sa.Column("answer", sa.LargeBinary),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_sent_forms"),
    )
    op.create_index("ix_sent_forms_user_id", "sent_forms", ["user_id"])
    op.create_table(
        "working_copies",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("user_id", sa.Integer, nullable=False),
        sa.Column("slug", sa.String, nullable=False),
        sa.Column("files", sa.JSON, nullable=False),
        sa.Column("base_version_id", sa.String),
        sa.Column("check_id", sa.String),
        sa.Column("saved_at", _TIME, nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_working_copies"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_working_copies_user_id"),
    )
    op.create_index("ix_working_copies_user_id", "working_copies", ["user_id"])
    for table, switch in (("problems", "retired"), ("drafts", "cancelled"), ("drafts", "discarded")):
        op.add_column(table, sa.Column(switch, sa.Boolean, nullable=False, server_default=sa.text("false")))
    op.add_column("drafts", sa.Column("base_version_id", sa.String))
    op.add_column("drafts", sa.Column("left_out", sa.JSON))
    op.add_column("jobs", sa.Column("failures", sa.Integer, nullable=False, server_default=sa.text("0")))
    op.add_column("jobs", sa.Column("retry_at", _TIME))
    op.add_column("jobs", sa.Column("offered_to", sa.String, nullable=False, server_default=""))
    for table in ("grades", "regrades"):
        op.add_column(table, sa.Column("timed_version_id", sa.String))
        # A rejudge copied a speed from grade to grade, so it is the first grade with that speed that measured it.
        op.execute(
            f"""UPDATE {table} SET timed_version_id = COALESCE((
                SELECT earliest.problem_version_id FROM grades AS earliest
                WHERE earliest.submission_number = {table}.submission_number AND earliest.speed = {table}.speed
                ORDER BY earliest.id LIMIT 1
            ), problem_version_id) WHERE speed IS NOT NULL"""
        )
    op.add_column("problem_versions", sa.Column("author_id", sa.Integer))
    op.execute(
        """UPDATE problem_versions SET author_id = (
            SELECT user_id FROM drafts
            WHERE version_id = problem_versions.id AND drafts.created_at <= problem_versions.created_at
            ORDER BY drafts.created_at LIMIT 1
        )"""
    )
