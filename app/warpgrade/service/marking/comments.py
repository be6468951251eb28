"""What staff write on a line of a submission. Its student sees that once its assignment's marks are released."""

from datetime import datetime

from pydantic import Field
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from warpgrade.errors import ForbiddenError, NotFoundError, StaleError, UsageError
from warpgrade.platforms.tables import some_of
from warpgrade.service.models import MAX_ID, Asked, Remark, Shown
from warpgrade.service.roles import require_staff
from warpgrade.service.submissions.reading import Submissions
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import Assignment, LineComment, Submission, User

_IS_RELEASED = Submission.assignment_id.is_(None) | Assignment.marks_released_at.is_not(None)


class NewComment(Asked):
    path: str = Field("", max_length=1000, title="File", description="Needed only if there are several.")
    line: int = Field(ge=1, le=MAX_ID)
    text: Remark = Field(title="Comment")
    replaces: int | None = Field(None, ge=1, le=MAX_ID, description="The id of a comment that this rewords.")


class CommentView(Shown):
    id: int
    submission: str
    problem: str
    path: str = Field(description="Empty for a lone file.")
    line: int
    text: str
    author: str
    created_at: datetime


def comments_where(session: Session, viewer: User, *wanted: ColumnElement[bool]) -> list[CommentView]:
    """Those that the viewer may see, in the order of the code."""
    query = (
        select(LineComment.id, LineComment.path, LineComment.line, LineComment.text, LineComment.created_at)
        .add_columns(Submission.id.label("submission"), Submission.problem, User.name.label("author"))
        .join(Submission, Submission.number == LineComment.submission_number)
        .join(User, User.id == LineComment.author_id)
        .outerjoin(Assignment, Assignment.id == Submission.assignment_id)
        .where(*wanted, *(() if viewer.is_staff else (Submission.user_id == viewer.id, _IS_RELEASED)))
        .order_by(Submission.number, LineComment.path, LineComment.line, LineComment.id)
    )
    return [CommentView.model_validate(row) for row in session.execute(query)]


def _path_of(texts: dict[str, str], comment: NewComment) -> str:
    """Checks that the line is there."""
    path = next(iter(texts)) if len(texts) == 1 and not comment.path else comment.path
    if path not in texts:
        files = "It is a single file, so name none" if "" in texts else f"Name one of {some_of(list(texts))}"
        raise UsageError(f"The submission has no such file. {files}.")
    if comment.line > (last := texts[path].removesuffix("\n").count("\n") + 1):
        raise UsageError(f"There is no line {comment.line}: {path or 'the file'} ends at line {last}.")
    return path


def _number_of(session: Session, submission_id: str) -> int:
    """Also makes the comments on one submission take turns."""
    query = select(Submission.number).where(Submission.id == submission_id)
    if (number := session.scalar(query.with_for_update(key_share=True))) is None:
        raise NotFoundError("There is no such submission.")
    return number


def _remove(session: Session, viewer: User, number: int, comment_id: int) -> bool:
    comment = session.get(LineComment, comment_id)
    if comment is None or comment.submission_number != number:
        return False
    if comment.author_id != viewer.id and not viewer.is_instructor:
        raise ForbiddenError("Only its author or an instructor may change a comment.")
    session.delete(comment)
    return True


class Comments:
    def __init__(self, database: CourseDatabase) -> None:
        self._database, self._submissions = database, Submissions(database)

    def on(self, viewer: User, submission_id: str) -> list[CommentView]:
        self._submissions.detail(viewer, submission_id)
        with self._database.reading() as session:
            return comments_where(session, viewer, Submission.id == submission_id)

    def add(self, viewer: User, submission_id: str, comment: NewComment) -> CommentView:
        """The same words on the same line again are the same comment."""
        require_staff(viewer)
        if (files := self._submissions.files(viewer, submission_id)) is None:
            raise UsageError("The submission is not source, so it has no lines.")
        place = {"path": _path_of(files.texts, comment), "line": comment.line, "text": comment.text}
        with self._database.writing() as session:
            number = _number_of(session, submission_id)
            if comment.replaces and not _remove(session, viewer, number, comment.replaces):
                raise StaleError("That comment has been reworded or removed since, so nothing was saved.")
            values = place | {"submission_number": number, "author_id": viewer.id}
            session.add(
                row := session.scalar(select(LineComment).filter_by(**values)) or LineComment(**values)
            )
            session.flush()
            return comments_where(session, viewer, LineComment.id == row.id)[0]

    def remove(self, viewer: User, submission_id: str, comment_id: int) -> None:
        """The second time does nothing."""
        require_staff(viewer)
        with self._database.writing() as session:
            _remove(session, viewer, _number_of(session, submission_id), comment_id)
