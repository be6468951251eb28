"""Students' drafts, and the forms that have been sent."""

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
