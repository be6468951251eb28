"""One student's work in one assignment, with what staff have made of it."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from warpgrade.errors import StaleError, UsageError
from warpgrade.platforms.tables import some_of
from warpgrade.service.course.assignments import Progress
from warpgrade.service.course.mark_changes import guarding_marks
from warpgrade.service.course.records import Assigned, Record, assigned_named, record_of
from warpgrade.service.course.terms import MAX_CRITERIA, Criterion, Points
from warpgrade.service.course.users import user_numbered
from warpgrade.service.marking.comments import CommentView, comments_where
from warpgrade.service.marking.turns import markers_at, require_marked_by_hand
from warpgrade.service.marking.write_ups import WriteUpView, write_ups_of
from warpgrade.service.models import Asked, Paragraphs, Shown, Slug
from warpgrade.service.roles import require_staff
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import HandMark, MarkingTurn, Submission, User


class Marking(Asked):
    """What is left out stays as it was."""

    scores: Annotated[dict[Slug, Points | None], Field(max_length=MAX_CRITERIA)] = Field(
        {}, description="By the criterion's name. Null takes a score away."
    )
    feedback: Paragraphs | None = None


class LoggedMarking(Shown):
    author: str
    created_at: datetime
    scores: dict[str, float]
    feedback: str


class Feedback(Shown):
    """A student's own. Of what staff wrote, it holds nothing until that is released."""

    rubric: list[Criterion]
    progress: Progress
    write_ups: list[WriteUpView] = Field(description="The newest first.")
    comments: list[CommentView]


class Sheet(Feedback):
    user_id: int
    user: str
    display_name: str | None
    section: str | None
    log: list[LoggedMarking] = Field(description="The newest first, which is the one that stands.")
    marker: str | None = Field(description="Who has been given this work to mark just now.")
    revision: str = Field(description="It changes with the mark, and with the work that counts.")


def _shared(session: Session, viewer: User, assigned: Assigned, user: User, record: Record) -> dict[str, Any]:
    theirs = Submission.user_id == user.id, Submission.assignment_id + 0 == assigned.id  # on the user's index
    return {
        "rubric": assigned.terms.rubric,
        "progress": Progress.of(record, for_staff=viewer.is_staff),
        "write_ups": write_ups_of(session, assigned, user, record),
        "comments": comments_where(session, viewer, *theirs),
    }


def _log(session: Session, assigned: Assigned, user: User) -> list[LoggedMarking]:
    query = (
        select(User.name.label("author"), HandMark.created_at, HandMark.scores, HandMark.feedback)
        .join(User, User.id == HandMark.author_id)
        .where(HandMark.assignment_id == assigned.id, HandMark.user_id == user.id)
    )
    return [LoggedMarking.model_validate(row) for row in session.execute(query.order_by(HandMark.id.desc()))]


def _revision(record: Record) -> str:
    return f"{record.given.id if record.given else 0}-{record.work().version}"


def _check_scores(assigned: Assigned, scores: dict[str, float | None]) -> None:
    rubric = {one.name: one for one in assigned.terms.rubric}
    if unknown := [name for name in scores if name not in rubric]:
        known = f"It has {', '.join(rubric)}" if rubric else "It is empty"
        raise UsageError(f"The rubric has no criterion named {some_of(unknown)}. {known}.")
    for name, score in scores.items():
        if score is not None and score > rubric[name].points:
            raise UsageError(
                f"“{rubric[name].title}” is out of {rubric[name].points:g}, so {score:g} is too much."
            )


def _after(record: Record, marking: Marking) -> tuple[dict[str, float], str]:
    scores, feedback = (record.given.scores, record.given.feedback) if record.given else ({}, "")
    merged = {name: round(score, 2) for name, score in (scores | marking.scores).items() if score is not None}
    return merged, feedback if marking.feedback is None else marking.feedback


def _objection(record: Record, marking: Marking, seen: str | None, author: str | None) -> str | None:
    """Whoever has not read the sheet may only fill in what is empty."""
    if seen is None:
        (scores, feedback), given = _after(record, marking), record.given
        keeps = not given or (given.scores.items() <= scores.items() and given.feedback in ("", feedback))
        how = "To replace it, send the sheet's `revision`, or give the command --replace."
        return None if keeps else f"{author} has marked this already, so nothing was saved. {how}"
    seen_mark, _, seen_work = seen.partition("-")
    mark, _, work = _revision(record).partition("-")
    causes = [f"{author or 'Somebody'} marked this"] * (seen_mark != mark)
    causes += ["The work that counts changed"] * (seen_work != work)
    if not causes:
        return None
    return f"{causes[0]} after you opened it, so nothing was saved. Look at the change. To go on, save again."


class Sheets:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def own(self, viewer: User, slug: str) -> Feedback:
        with self._database.reading() as session:
            assigned = assigned_named(session, viewer, slug)
            return Feedback(
                **_shared(session, viewer, assigned, viewer, record_of(session, assigned, viewer))
            )

    def get(self, viewer: User, slug: str, user_id: int) -> Sheet:
        require_staff(viewer)
        with self._database.reading() as session:
            assigned, user = assigned_named(session, viewer, slug), user_numbered(session, user_id)
            record = record_of(session, assigned, user)
            return Sheet(
                **_shared(session, viewer, assigned, user, record),
                user_id=user.id,
                user=user.name,
                display_name=user.display_name,
                section=user.section,
                log=_log(session, assigned, user),
                marker=markers_at(session, assigned).get(user.id),
                revision=_revision(record),
            )

    def mark(
        self,
        viewer: User,
        slug: str,
        user_id: int,
        marking: Marking,
        seen: str | None = None,
        confirmed: str | None = None,
    ) -> Sheet:
        """`seen` is the revision of the sheet that the author has read. The same twice in a row is logged once."""
        require_staff(viewer)
        with self._database.writing() as session:
            self._database.lock_user(session, user_id)  # so that markers, and the student, take turns
            assigned, user = assigned_named(session, viewer, slug), user_numbered(session, user_id)
            require_marked_by_hand(assigned)
            if user.is_staff:
                raise UsageError(f"{user.name} is on the staff, and gets no marks.")
            _check_scores(assigned, marking.scores)
            record = record_of(session, assigned, user)
            given, (scores, feedback), work = record.given, _after(record, marking), record.work().version
            if given is None or (given.scores, given.feedback, given.work_version) != (
                scores,
                feedback,
                work,
            ):
                author = next((one.author for one in _log(session, assigned, user)), None)
                if objection := _objection(record, marking, seen, author):
                    raise StaleError(objection)
                ids = {"assignment_id": assigned.id, "user_id": user.id, "author_id": viewer.id}
                # Until the release no student has seen the mark, so it may fall with no question.
                with guarding_marks(session, confirmed if assigned.is_released else None, slug, user.id):
                    session.add(HandMark(**ids, scores=scores, feedback=feedback, work_version=work))
            session.execute(delete(MarkingTurn).filter_by(assignment_id=assigned.id, user_id=user.id))
        return self.get(viewer, slug, user_id)
