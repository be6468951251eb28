"""Courses, and accounts apart from their place in each. All that is stored becomes the first course's."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op
from alembic.operations import BatchOperations

revision = "0004"
down_revision = "0003"

_TIME = sa.DateTime(timezone=True)
_IN_COURSE = (
    "users",
    "problems",
    "drafts",
    "working_copies",
    "assignments",
    "submissions",
    "rejudges",
    "jobs",
)


def upgrade() -> None:
    _courses()
    _accounts()
    _problems()
    _work()
    _debugger()


def _refer(batch: BatchOperations, table: str, column: str, to: str) -> None:
    batch.create_foreign_key(f"fk_{table}_{column}", to, [column], ["id"])


def _join_course(batch: BatchOperations, table: str) -> None:
    """The default has filled the rows that were there. A new row must name its course."""
    batch.alter_column("course_id", server_default=None)
    _refer(batch, table, "course_id", "courses")


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{columns[0]}", table, list(columns))


def _courses() -> None:
    courses = op.create_table(
        "courses",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("slug", sa.String, nullable=False),
        sa.Column("title", sa.String, nullable=False),
        sa.Column("archived_at", _TIME),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_courses"),
        sa.UniqueConstraint("slug", name="uq_courses_slug"),
        sqlite_autoincrement=True,
    )
    op.bulk_insert(courses, [{"slug": "main", "title": "Main course", "created_at": datetime.now(UTC)}])
    for table in _IN_COURSE:
        op.add_column(table, sa.Column("course_id", sa.Integer, nullable=False, server_default="1"))


def _accounts() -> None:
    op.create_table(
        "accounts",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("folded_name", sa.String, nullable=False),
        sa.Column("is_admin", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.String) for name in ("password_hash", "oidc_subject", "email", "sis_login")),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_accounts"),
        sa.UniqueConstraint("name", name="uq_accounts_name"),
        sa.UniqueConstraint("oidc_subject", name="uq_accounts_oidc_subject"),
        sqlite_autoincrement=True,
    )
    _index("accounts", "folded_name")
    copied = "id, name, folded_name, password_hash, oidc_subject, email, sis_login, created_at"
    op.execute(f"INSERT INTO accounts (is_admin, {copied}) SELECT false, {copied} FROM users")
    op.execute(
        "UPDATE accounts SET is_admin = true "
        "WHERE id = (SELECT MIN(id) FROM users WHERE role = 'instructor' AND active)"
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute("SELECT setval(pg_get_serial_sequence('accounts', 'id'), MAX(id)) FROM accounts")
    for table, account in (("users", "id"), ("tokens", "user_id")):
        op.add_column(table, sa.Column("account_id", sa.Integer))
        op.execute(f"UPDATE {table} SET account_id = {account}")
    for name in ("oidc_subject", "folded_name"):
        op.drop_index(f"ix_users_{name}")
    with op.batch_alter_table("users", table_kwargs={"sqlite_autoincrement": True}) as batch:
        _join_course(batch, "users")
        batch.alter_column("account_id", nullable=False)
        _refer(batch, "users", "account_id", "accounts")
        batch.drop_constraint("uq_users_name", type_="unique")
        batch.create_unique_constraint("uq_users_account_id", ["account_id", "course_id"])
        batch.drop_column("password_hash")
        batch.drop_column("oidc_subject")
    _index("users", "course_id", "id")
    _index("users", "folded_name", "course_id")
    with op.batch_alter_table("tokens") as batch:
        batch.alter_column("account_id", nullable=False)
        batch.alter_column("user_id", nullable=True)
        _refer(batch, "tokens", "account_id", "accounts")
    _index("tokens", "account_id")
    # Links, limits and priorities came from the course's instructor, and stay with the course.
    op.execute(
        "UPDATE tokens SET user_id = NULL "
        "WHERE kind != 'link' AND per_minute IS NULL AND max_queued IS NULL AND priority IS NULL"
    )


def _problems() -> None:
    op.create_table(
        "publications",
        sa.Column("course_id", sa.Integer, nullable=False),
        sa.Column("version_id", sa.String, nullable=False),
        sa.Column("author_id", sa.Integer),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("course_id", "version_id", name="pk_publications"),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], name="fk_publications_course_id"),
        sa.ForeignKeyConstraint(["version_id"], ["problem_versions.id"], name="fk_publications_version_id"),
        sa.ForeignKeyConstraint(["author_id"], ["users.id"], name="fk_publications_author_id"),
    )
    op.execute(
        "INSERT INTO publications (course_id, version_id, author_id, created_at) "
        "SELECT 1, id, author_id, created_at FROM problem_versions"
    )
    op.drop_column("problem_versions", "author_id")
    with op.batch_alter_table("drafts") as batch:
        _join_course(batch, "drafts")
    _index("drafts", "course_id", "slug")
    with op.batch_alter_table("working_copies") as batch:
        _join_course(batch, "working_copies")
        _refer(batch, "working_copies", "check_id", "drafts")
    if op.get_bind().dialect.name == "postgresql":  # SQLite drops them as it copies those tables, below
        for table in ("submissions", "rejudges"):
            op.drop_constraint(f"fk_{table}_problem", table, type_="foreignkey")
    with op.batch_alter_table("problems") as batch:
        _join_course(batch, "problems")
        batch.drop_constraint("pk_problems", type_="primary")
        batch.create_primary_key("pk_problems", ["course_id", "slug"])


def _refer_to_problem(batch: BatchOperations, table: str) -> None:
    if op.get_bind().dialect.name == "sqlite":
        batch.drop_constraint(f"fk_{table}_problem", type_="foreignkey")
    batch.create_foreign_key(
        f"fk_{table}_problem", "problems", ["problem", "course_id"], ["slug", "course_id"]
    )


def _work() -> None:
    with op.batch_alter_table("assignments") as batch:
        _join_course(batch, "assignments")
        batch.drop_constraint("uq_assignments_slug", type_="unique")
        batch.create_unique_constraint("uq_assignments_course_id", ["course_id", "slug"])
    for column in ("user_id", "problem", "assignment_id"):
        op.drop_index(f"ix_submissions_{column}")
    with op.batch_alter_table("submissions") as batch:
        _join_course(batch, "submissions")
        _refer_to_problem(batch, "submissions")
        _refer(batch, "submissions", "assignment_id", "assignments")
        batch.add_column(sa.Column("verdict", sa.String))
        batch.add_column(sa.Column("mistake", sa.String))
    op.execute(
        """UPDATE submissions SET (verdict, mistake) = (
            SELECT verdict, mistake FROM grades WHERE submission_number = submissions.number ORDER BY id DESC LIMIT 1
        )"""
    )
    _index("submissions", "course_id", "number")
    for column in ("user_id", "problem", "assignment_id"):
        _index("submissions", column, "course_id", "number")
    outcomes = ["problem", "course_id", "user_id", "verdict", "mode", "assignment_id", "number"]
    op.create_index("ix_submissions_outcomes", "submissions", outcomes)
    mistakes = ["problem", "course_id", "mistake", "user_id", "number", "verdict", "id"]
    op.create_index("ix_submissions_mistakes", "submissions", mistakes)
    with op.batch_alter_table("adjustments") as batch:
        _refer(batch, "adjustments", "submission_id", "submissions")
    _index("adjustments", "submission_id")
    with op.batch_alter_table("rejudges") as batch:
        _join_course(batch, "rejudges")
        _refer_to_problem(batch, "rejudges")
    _index("regrades", "submission_number")
    _index("regrades", "earlier_grade_id")
    with op.batch_alter_table("jobs") as batch:
        _join_course(batch, "jobs")
    _index("jobs", "course_id", "priority", "id")


def _debugger() -> None:
    keys = {"course_id": "courses.id", "user_id": "users.id", "submission_number": "submissions.number"}
    op.create_table(
        "debuggings",
        sa.Column("id", sa.String, nullable=False),
        *(sa.Column(name, sa.Integer, nullable=False) for name in keys),
        sa.Column("problem_version_id", sa.String, nullable=False),
        sa.Column("typed", sa.JSON, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("refusal", sa.String),
        sa.Column("result", sa.LargeBinary),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_debuggings"),
        *(sa.ForeignKeyConstraint([name], [to], name=f"fk_debuggings_{name}") for name, to in keys.items()),
    )
    _index("debuggings", "user_id")
    _index("debuggings", "submission_number")
    with op.batch_alter_table("jobs") as batch:
        batch.add_column(sa.Column("debugging_id", sa.String))
        _refer(batch, "jobs", "debugging_id", "debuggings")
    _index("jobs", "debugging_id")
