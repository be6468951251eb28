"""The tables. A change here needs a migration; a test compares the two."""

from warpgrade.store.tables.base import InCourse, Row, UtcTime, author_key, now, owner_key
from warpgrade.store.tables.course import FIRST_COURSE_ID, Adjustment, Assignment, Course, User
from warpgrade.store.tables.debugging import Debugging
from warpgrade.store.tables.identity import Account, Secret, SentForm, SignInAttempt, Token
from warpgrade.store.tables.lms import LmsColumn, LmsContext, LmsKey, LmsMark, LmsMember, LmsPass, LmsPlatform
from warpgrade.store.tables.marking import HandMark, LineComment, MarkingTurn, WriteUp
from warpgrade.store.tables.problems import (
    CurrentProblem,
    ProblemCheck,
    ProblemVersion,
    Publication,
    WorkingCopy,
)
from warpgrade.store.tables.queue import Job, Worker
from warpgrade.store.tables.submissions import (
    AWAITS_TIME,
    IS_LATEST_GRADE,
    Event,
    Grade,
    Outcome,
    Regrade,
    Rejudge,
    Submission,
    WorkspaceDraft,
)

__all__ = [
    "AWAITS_TIME",
    "FIRST_COURSE_ID",
    "IS_LATEST_GRADE",
    "Account",
    "Adjustment",
    "Assignment",
    "Course",
    "CurrentProblem",
    "Debugging",
    "Event",
    "Grade",
    "HandMark",
    "InCourse",
    "Job",
    "LineComment",
    "LmsColumn",
    "LmsContext",
    "LmsKey",
    "LmsMark",
    "LmsMember",
    "LmsPass",
    "LmsPlatform",
    "MarkingTurn",
    "Outcome",
    "ProblemCheck",
    "ProblemVersion",
    "Publication",
    "Regrade",
    "Rejudge",
    "Row",
    "Secret",
    "SentForm",
    "SignInAttempt",
    "Submission",
    "Token",
    "User",
    "UtcTime",
    "Worker",
    "WorkingCopy",
    "WorkspaceDraft",
    "WriteUp",
    "author_key",
    "now",
    "owner_key",
]
