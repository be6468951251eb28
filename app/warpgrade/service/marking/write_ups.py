"""The document that a student hands in beside their code. It is as hostile as the code."""

import uuid
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath
from typing import Literal

from pydantic import Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from warpgrade.decoding import decode
from warpgrade.errors import ForbiddenError, NotFoundError, UsageError
from warpgrade.grading.basics import MAX_FILE_BYTES
from warpgrade.service.confirmation import confirmation_of, require_confirmed
from warpgrade.service.course.marks import percent_off
from warpgrade.service.course.records import Assigned, Record, assigned_named, record_of
from warpgrade.service.models import Shown, made_one_line
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import Assignment, User, WriteUp, now
from warpgrade_sandbox.protocol.base import KIB, MIB

Kind = Literal["pdf", "md"]

MAX_PDF_MIB, MAX_MARKDOWN_KIB = MAX_FILE_BYTES // MIB, 64
VERSIONS_KEPT = 10
_TEXT_SUFFIXES = ("", ".md", ".markdown", ".txt")


class WriteUpView(Shown):
    id: str
    kind: Kind
    file_name: str | None
    size: int = Field(description="In bytes.")
    created_at: datetime
    days_late: int
    counts: bool = Field(description="The latest before the close does.")


@dataclass(frozen=True)
class Document:
    kind: str
    stem: str  # of a name to save it under
    data: bytes


@dataclass(frozen=True)
class Prospect:
    """What handing in now would cost, and the confirmation that goes with it."""

    warnings: list[str]
    confirmation: str


def kind_of(data: bytes, file_name: str | None) -> Kind:
    """By its content. The name only explains a refusal, and keeps other text formats out."""
    suffix = PurePosixPath(file_name or "").suffix.lower()
    if data[:KIB].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-"):
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"The PDF is larger than {MAX_PDF_MIB} MiB. Save it with smaller pictures.")
        if b"%%EOF" not in data:
            raise UsageError("The PDF is cut short. Save it again.")
        return "pdf"
    if suffix == ".pdf":
        raise UsageError("The file is named as a PDF, but is none. Export the document as PDF.")
    if suffix not in _TEXT_SUFFIXES:
        raise UsageError("A write-up is a PDF, or Markdown in a .md file. Export the document as PDF.")
    if len(data) > MAX_MARKDOWN_KIB * KIB:
        raise UsageError(f"The Markdown is larger than {MAX_MARKDOWN_KIB} KiB. With pictures, hand in a PDF.")
    if "\0" in (text := decode(data).text):
        raise UsageError("The file is neither a PDF nor text. Export the document as PDF.")
    if not text.strip():
        raise UsageError("The file is empty.")
    return "md"


def write_ups_of(session: Session, assigned: Assigned, user: User, record: Record) -> list[WriteUpView]:
    """The newest first."""
    query = select(WriteUp).where(WriteUp.assignment_id == assigned.id, WriteUp.user_id == user.id)
    return [
        WriteUpView(
            **{name: getattr(one, name) for name in ("id", "kind", "file_name", "size", "created_at")},
            days_late=record.standing.days_late(one.created_at),
            counts=one.created_at == record.write_up_at,
        )
        for one in session.scalars(query.order_by(WriteUp.created_at.desc()))
    ]


def _warnings(record: Record, at: datetime) -> list[str]:
    earlier, off = record.write_up_at, percent_off(record.standing, at)
    if earlier is None or off <= percent_off(record.standing, earlier):
        return []
    return [
        f"A new write-up replaces your earlier one, and is late: {off:g}% comes off the points from staff."
    ]


def _require_open(assigned: Assigned, record: Record, at: datetime) -> None:
    terms = assigned.terms
    if not terms.write_up:
        raise UsageError(f"The assignment {assigned.slug} takes no write-up.")
    if not record.standing.is_open(at):
        state = (
            f"closed on {terms.local(record.standing.closes_at)}" if terms.has_opened(at) else "is not open"
        )
        raise ForbiddenError(f"The assignment {assigned.slug} {state}.")


class WriteUps:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def prospect(self, viewer: User, slug: str) -> Prospect:
        with self._database.reading() as session:
            warnings = _warnings(record_of(session, assigned_named(session, viewer, slug), viewer), now())
        return Prospect(warnings, confirmation_of(warnings))

    def hand_in(
        self, viewer: User, slug: str, data: bytes, file_name: str | None, confirmed: str | None = None
    ) -> WriteUpView:
        """The same file again is the same write-up, and keeps its time."""
        at, kind = now(), kind_of(data, file_name)  # before any wait for a lock: deadlines go by this
        with self._database.writing() as session:
            self._database.lock_user(session, viewer.id)
            assigned = assigned_named(session, viewer, slug)
            its_row = select(Assignment.id).where(Assignment.id == assigned.id)
            self._database.lock(session, its_row.with_for_update(read=True, key_share=True))  # so it stays
            record = record_of(session, assigned, viewer)
            earlier = write_ups_of(session, assigned, viewer, record)
            counting = next((one for one in earlier if one.counts), None)
            if counting and counting.size == len(data) and session.get_one(WriteUp, counting.id).data == data:
                return counting
            _require_open(assigned, record, at)
            require_confirmed(confirmed, _warnings(record, at))
            oldest = [one.id for one in earlier[VERSIONS_KEPT - 1 :]]
            session.execute(delete(WriteUp).where(WriteUp.id.in_(oldest)))
            name = made_one_line(file_name) if file_name else None
            shown = {
                "id": uuid.uuid4().hex,
                "kind": kind,
                "file_name": name,
                "size": len(data),
                "created_at": at,
            }
            session.add(WriteUp(**shown, assignment_id=assigned.id, user_id=viewer.id, data=data))
        return WriteUpView(**shown, days_late=record.standing.days_late(at), counts=True)

    def document(self, viewer: User, write_up_id: str) -> Document:
        query = (
            select(WriteUp.kind, Assignment.slug + "-" + User.name, WriteUp.data)
            .join(User, User.id == WriteUp.user_id)
            .join(Assignment, Assignment.id == WriteUp.assignment_id)
            .where(WriteUp.id == write_up_id)
        )
        with self._database.reading() as session:
            row = session.execute(query if viewer.is_staff else query.where(User.id == viewer.id)).first()
        if row is None:
            raise NotFoundError("There is no such write-up.")
        return Document(*row)
