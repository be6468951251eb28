"""How often a user may submit, and how much they may have waiting."""

import math
from collections import Counter
from datetime import datetime, timedelta

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session

from warpgrade.errors import TooManyError
from warpgrade.queue.jobs import SUBMITTED
from warpgrade.service.identity.caller import Caller
from warpgrade.settings import Settings
from warpgrade.store.tables import Job, Submission, Token

STAFF_FACTOR = 20
_MINUTE = timedelta(minutes=1)
_RETRY_WHEN_QUEUED_SECONDS = 5
_ALLOWANCE = func.coalesce(Submission.allowance, 0)
_OLDEST_THAT_COUNTS = (
    select(Submission.created_at)
    .where(Submission.user_id == bindparam("user_id"), Submission.created_at > bindparam("since"))
    .where(bindparam("allowance") == _ALLOWANCE)
    .order_by(Submission.created_at.desc())
    .offset(bindparam("newer"))
    .limit(1)
)
_UNFINISHED = (
    select(Job.kind, Submission.allowance, func.count())
    .join(Submission, Submission.number == Job.submission_number)
    .where(SUBMITTED, Job.user_id == bindparam("user_id"))
    .group_by(Job.kind, Submission.allowance)
)


def allowance_of(token: Token) -> int | None:
    """A token with limits of its own is counted apart."""
    return token.id if token.per_minute or token.max_queued else None


def within_limits(session: Session, settings: Settings, caller: Caller, at: datetime) -> Counter[str]:
    """Raises TooManyError, or returns the user's unfinished submissions, by mode."""
    user, token, allowance = caller.user, caller.token, allowance_of(caller.token)
    factor = STAFF_FACTOR if user.is_staff else 1
    per_minute = token.per_minute or factor * settings.submissions_per_minute
    recent = {"user_id": user.id, "since": at - _MINUTE, "allowance": allowance or 0, "newer": per_minute - 1}
    if oldest := session.connection().scalar(_OLDEST_THAT_COUNTS, recent):
        seconds = max(1, math.ceil((oldest + _MINUTE - at).total_seconds()))
        raise TooManyError(
            f"The limit is {per_minute} submissions a minute. Try again in {seconds} s.", seconds
        )
    unfinished, counted = Counter[str](), 0
    for mode, its_allowance, count in session.connection().execute(_UNFINISHED, {"user_id": user.id}):
        unfinished[mode] += count
        counted += count * (its_allowance == allowance)
    if counted >= (token.max_queued or factor * settings.max_queued):
        message = f"You have {counted} submissions waiting, which is the limit. Try again when one is graded."
        raise TooManyError(message, _RETRY_WHEN_QUEUED_SECONDS)
    return unfinished
