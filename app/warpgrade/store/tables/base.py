"""What all tables share, and how a table says whose its rows are."""

from datetime import UTC, datetime

from sqlalchemy import (
    DateTime,
    Dialect,
    ForeignKey,
    MetaData,
    TypeDecorator,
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


class InCourse:
    """For a table whose rows a course's session must neither see nor change, unless they are that course's."""

    course_id: Mapped[int] = mapped_column(ForeignKey("courses.id"))


def owner_key() -> ForeignKey:
    """To the user whom the row is about. It is erased with them."""
    return ForeignKey("users.id", info={"is_owner": True})


def author_key() -> ForeignKey:
    """To the member of staff who made the row. It outlasts them."""
    return ForeignKey("users.id", info={"is_owner": False})
