"""Makes one user of two that belong to the same person."""

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError
from warpgrade.service.confirmation import require_confirmed
from warpgrade.service.course.mark_changes import Scores, lowered_between, scores_now
from warpgrade.service.course.users import UserView, user_numbered
from warpgrade.service.identity.accounts import changing_users, delete_if_idle, may_vouch, refusal_of
from warpgrade.service.identity.caller import Caller
from warpgrade.service.roles import require_instructor
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import LmsMember, Row, Submission, Token, User

_FILLED_IN = (
    "display_name",
    "email",
    "section",
    "canvas_id",
    "sis_id",
    "sis_login",
)
_SIGNED_IN_BY = ("password_hash", "oidc_subject", "email", "sis_login")


def _move_work(session: Session, source: User, target: User) -> None:
    session.execute(delete(Token).where(Token.user_id == source.id))
    # A key is unique only among one user's submissions.
    session.execute(update(Submission).where(Submission.user_id == source.id).values(idempotency_key=None))
    keys = (key for table in Row.metadata.sorted_tables for key in table.foreign_keys)
    columns = [key.parent for key in keys if key.column.table is User.__table__]
    for column in columns:
        session.execute(update(column.table).where(column == source.id).values({column: target.id}))


def _hand_over_lms(session: Session, caller: Caller, source: User, target: User) -> None:
    """Whoever the LMS sent to the source will get into the target's account."""
    if session.scalar(select(LmsMember.id).where(LmsMember.user_id == source.id).limit(1)):
        if not may_vouch(session, caller, target.account):
            raise refusal_of(target.account, "give it another's way to sign in")
        target.account.uses_lms = True


def _hand_over_account(session: Session, caller: Caller, source: User, target: User) -> bool:
    """Says whether the source's account is deleted, as it is unless it has other courses."""
    old, new = source.account, target.account
    ways_in = {
        name: getattr(old, name) for name in _SIGNED_IN_BY if getattr(old, name) and not getattr(new, name)
    }
    session.delete(source)
    if not delete_if_idle(session, old):
        return False
    if may_vouch(session, caller, new):
        for name, value in ways_in.items():
            setattr(new, name, value)
    elif ways_in.keys() & {"password_hash", "oidc_subject"} and not new.has_joined:
        raise refusal_of(new, "give it another's way to sign in")
    return True


def _better(scores: Scores, others: Scores, name: str) -> Scores:
    """As if both were the named user's."""
    best: Scores = {}
    for (_, assignment, problem), score in sorted((scores | others).items(), key=lambda entry: entry[1]):
        best[name, assignment, problem] = score
    return best


class Merging:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def merge(self, caller: Caller, user_id: int, into: int, confirmed: str | None = None) -> UserView:
        """The first account's work goes to the second, and the first is deleted."""
        require_instructor(viewer := caller.user)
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
            _hand_over_lms(session, caller, source, target)
            _move_work(session, source, target)
            is_deleted = _hand_over_account(session, caller, source, target)
            for name, value in details.items():
                setattr(target, name, value)
            fate = "is deleted" if is_deleted else "leaves this course"
            warning = (
                f"All the work of {source.name} goes to {target.name}, and the login {source.name} {fate}. "
                "This cannot be undone."
            )
            require_confirmed(
                confirmed, [warning], lowered_between(before, scores_now(session, user_id=target.id))
            )
            return UserView.model_validate(target)
