"""Which rows are a course's, and which a user's. It follows the foreign keys, so a new table is found by itself."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from sqlalchemy import ColumnElement, ForeignKeyConstraint, Table, or_, select, tuple_

from warpgrade.store.tables import Row

Rows = dict[Table, ColumnElement[bool]]  # a table comes after those that it refers to


class Reach(Enum):
    """How far a table's rows go with their course. All but the server's are erased with it."""

    SERVER = auto()  # they are no course's
    HERE = auto()  # they mean something on this server alone
    EXPORT = auto()
    NEW_TERM = auto()  # and into an export too


_NAMES = {
    Reach.SERVER: (
        "accounts",
        "problem_versions",
        "secrets",
        "sent_forms",
        "sign_in_attempts",
        "workers",
        "lms_keys",
        "lms_passes",
        "lms_platforms",
    ),
    Reach.HERE: (
        "courses",
        "debuggings",
        "marking_turns",
        "tokens",
        "lms_columns",
        "lms_contexts",
        "lms_marks",
        "lms_members",
    ),
    Reach.EXPORT: (
        "adjustments",
        "drafts",
        "events",
        "grades",
        "hand_marks",
        "jobs",
        "line_comments",
        "regrades",
        "rejudges",
        "submissions",
        "users",
        "working_copies",
        "workspace_drafts",
        "write_ups",
    ),
    Reach.NEW_TERM: ("assignments", "problems", "publications"),
}
REACH = {name: reach for reach, names in _NAMES.items() for name in names}
COURSES, USERS = (Row.metadata.tables[name] for name in ("courses", "users"))


def is_authors(key: ForeignKeyConstraint) -> bool:
    return key.elements[0].info.get("is_owner") is False


def _keys_to(table: Table, found: Rows) -> list[ForeignKeyConstraint]:
    keys = (key for key in table.foreign_key_constraints if key.referred_table in found)
    return sorted(keys, key=lambda key: list(key.column_keys))


def _refers(key: ForeignKeyConstraint, found: Rows) -> ColumnElement[bool]:
    theirs = select(*(one.column for one in key.elements)).where(found[key.referred_table]).correlate(None)
    own = [one.parent for one in key.elements]
    return (tuple_(*own) if len(own) > 1 else own[0]).in_(theirs)


def _following(
    found: Rows, choose: Callable[[list[ForeignKeyConstraint]], Sequence[ForeignKeyConstraint]]
) -> Rows:
    for table in Row.metadata.sorted_tables:
        if table not in found and (keys := choose(_keys_to(table, found))):
            found[table] = or_(*(_refers(key, found) for key in keys))
    return found


def rows_of_course(course_id: int) -> Rows:
    def one_way(keys: list[ForeignKeyConstraint]) -> Sequence[ForeignKeyConstraint]:
        """No key leads into another course, so any one that is never null will do."""
        certain = [key for key in keys if not any(column.nullable for column in key.columns)]
        return sorted(certain, key=lambda key: key.referred_table is not COURSES)[:1] or keys

    return _following({COURSES: COURSES.c.id == course_id}, one_way)


def rows_of_user(user_id: int) -> Rows:
    """Without those that they only wrote, as a member of staff."""
    return _following(
        {USERS: USERS.c.id == user_id}, lambda keys: [key for key in keys if not is_authors(key)]
    )


def reaching(rows: Rows, reach: Reach) -> Rows:
    return {table: which for table, which in rows.items() if REACH[table.name].value >= reach.value}
