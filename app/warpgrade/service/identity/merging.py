"""Makes one account of two that belong to the same person."""

from sqlalchemy import delete, update
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError
from warpgrade.service.confirmation import require_confirmed
from warpgrade.service.course.mark_changes import Scores, lowered_between, scores_now
from warpgrade.service.identity.accounts import UserView, changing_users, user_numbered
from warpgrade.service.roles import require_instructor
from warpgrade.store.database import Database
from warpgrade.store.tables import ProblemVersion, Row, Submission, Token, User

_FILLED_IN = (
    "display_name",
    "email",
    "section",
    "canvas_id",
    "sis_id",
    "sis_login",
    "password_hash",
    "oidc_subject",
)


def _move_work(session: Session, source: User, target: User) -> None:
    session.execute(delete(Token).where(Token.user_id == source.id))
    # A key is unique only among one user's submissions.
    session.execute(update(Submission).where(Submission.user_id == source.id).values(idempotency_key=None))
    keys = (key for table in Row.metadata.sorted_tables for key in table.foreign_keys)
    columns = [key.parent for key in keys if key.column.table is User.__table__]
    for column in (*columns, ProblemVersion.__table__.c.author_id):
        session.execute(update(column.table).where(column == source.id).values({column: target.id}))


def _better(scores: Scores, others: Scores, name: str) -> Scores:
    """As if both were the named user's."""
    best: Scores = {}
    for (_, assignment, problem), score in sorted((scores | others).items(), key=lambda entry: entry[1]):
        best[name, assignment, problem] = score
    return best


class Merging:
    def __init__(self, database: Database) -> None:
        self._database = database

    def merge(self, viewer: User, user_id: int, into: int, confirmed: str | None = None) -> UserView:
        """The first account's work goes to the second, and the first is deleted."""
        require_instructor(viewer)
        with changing_users(self._database) as session:
            source, target = user_numbered(session, user_id), user_numbered(session, into)
            if source is target:
                raise ConflictError("An account cannot be merged into itself.")
            if source.id == viewer.id:
                raise ConflictError("You are signed in to that account. Merge the other one into it.")
            if source.role != target.role:
                raise ConflictError(
                    f"{source.name} and {target.name} have different roles. Give them the same first."
                )
            for user in (source, target):  # so that neither submits meanwhile
                session.refresh(user, with_for_update=True)
            before = _better(
                scores_now(session, user_id=source.id), scores_now(session, user_id=target.id), target.name
            )
            details = {name: getattr(target, name) or getattr(source, name) for name in _FILLED_IN}
            _move_work(session, source, target)
            session.delete(source)
            session.flush()
            for name, value in details.items():
                setattr(target, name, value)
            warning = (
                f"All the work of {source.name} goes to {target.name}, and the login {source.name} is deleted. "
                "This cannot be undone."
            )
            require_confirmed(
                confirmed, [warning], lowered_between(before, scores_now(session, user_id=target.id))
            )
            return UserView.model_validate(target)
