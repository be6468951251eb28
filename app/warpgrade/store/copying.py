"""Copies a course's rows into another course, in the same database or another. Every key is given afresh."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlalchemy import Column, Connection, Integer, Table, select

from warpgrade.errors import UsageError
from warpgrade.problems.folder import Problem
from warpgrade.store.ownership import COURSES, Rows
from warpgrade.store.tables import Row

Values = dict[str, Any]
Edits = Mapping[str, Callable[[Values], object]]  # by table; each changes a row in place

_ROWS_AT_ONCE = 500
_ACCOUNTS, _VERSIONS, _PUBLICATIONS = (
    Row.metadata.tables[name] for name in ("accounts", "problem_versions", "publications")
)


def _origin(column: Column[Any]) -> Column[Any]:
    """The column in which its values are made."""
    return _origin(next(iter(column.foreign_keys)).column) if column.foreign_keys else column


def _own_ids(table: Table) -> tuple[Column[Any] | None, Column[Any] | None]:
    """The number that the database gives each row, and the random id by which addresses name it."""
    random = table.c.get("id")
    is_random = random is not None and not (random.foreign_keys or isinstance(random.type, Integer))
    return table.autoincrement_column, random if is_random else None


class Copying:
    def __init__(
        self, reader: Connection, writer: Connection, course_ids: tuple[int, int], account_ids: dict[int, int]
    ) -> None:
        """`course_ids` and `account_ids` go from the source's to the target's."""
        self._reader, self._writer = reader, writer
        self._new: dict[Column[Any], dict[Any, Any]] = {
            COURSES.c.id: dict([course_ids]),
            _ACCOUNTS.c.id: account_ids,
        }

    def copy(self, rows: Rows, edits: Edits) -> dict[str, int]:
        """Returns the count of each table. A key to a row that stays behind becomes null."""
        self._copy_versions(rows)
        counts = {}
        for table, wanted in rows.items():
            self._new |= {column: {} for column in _own_ids(table) if column is not None}
            query = (
                select(table)
                .where(wanted)
                .order_by(*table.primary_key)
                .execution_options(yield_per=table.info.get("rows_at_once", _ROWS_AT_ONCE))
            )
            counts[table.name] = 0
            for found in self._reader.execute(query).mappings().partitions():
                batch = self._rekeyed(table, [dict(one) for one in found], rows)
                for values in batch if table.name in edits else ():
                    edits[table.name](values)
                self._insert(table, batch)
                counts[table.name] += len(batch)
        return counts

    def _copy_versions(self, rows: Rows) -> None:
        """Courses share these by their hash, so a false hash would change another course's problem."""
        ids = self._reader.scalars(select(_PUBLICATIONS.c.version_id).where(rows[_PUBLICATIONS])).all()
        self._new[_VERSIONS.c.id] = {one: one for one in ids}
        for missing in set(ids).difference(self._writer.scalars(select(_VERSIONS.c.id))):
            version = self._reader.execute(select(_VERSIONS).where(_VERSIONS.c.id == missing)).one()
            if Problem.from_files(version.slug, version.files).version != missing:
                raise UsageError(
                    f"The files of the problem {version.slug} are not those that were published."
                )
            self._writer.execute(_VERSIONS.insert(), dict(version._mapping))

    def _rekeyed(self, table: Table, batch: list[Values], rows: Rows) -> list[Values]:
        for column in (one for one in table.c if one.foreign_keys):
            origin = _origin(column)
            if origin not in self._new and origin.table in rows:  # a name, which stays
                continue
            new = self._new.get(origin, {})
            for values in batch:
                values[column.name] = new.get(values[column.name])
        return batch

    def _insert(self, table: Table, batch: Sequence[Values]) -> None:
        number, random = _own_ids(table)
        if random is not None:  # it stays if it is free, so that links to it work on
            taken = set(self._writer.scalars(select(random).where(random.in_([one["id"] for one in batch]))))
            for values in batch:
                old = values["id"]
                values["id"] = self._new[random][old] = uuid.uuid4().hex if old in taken else old
        if number is None:
            self._writer.execute(table.insert(), batch)
            return
        olds = [values.pop(number.name) for values in batch]
        news = self._writer.scalars(table.insert().returning(number, sort_by_parameter_order=True), batch)
        self._new[number].update(zip(olds, news, strict=True))
