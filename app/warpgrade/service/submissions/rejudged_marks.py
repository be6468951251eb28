"""The marks before and after a rejudge, computed as any mark is, with its grades put in the attempts' place."""

import dataclasses
from typing import Any

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from warpgrade.report import Verdict
from warpgrade.service.course.mark_changes import STUDENTS, MarkChange, Scores, changes_between, scores_in
from warpgrade.service.course.records import all_assigned, records_of
from warpgrade.store.tables import IS_LATEST_GRADE, Grade, Regrade, Rejudge, Submission

IS_USABLE = Regrade.verdict != Verdict.GRADER_ERROR
_SCORED = ("verdict", "share_groups", "share_example", "speed")

_Outcomes = dict[str, dict[str, Any]]  # by submission


def is_grade_before(rejudge: Rejudge) -> ColumnElement[bool]:
    return Grade.id == Regrade.earlier_grade_id if rejudge.applied_at else IS_LATEST_GRADE


def _outcomes(session: Session, rejudge: Rejudge) -> tuple[_Outcomes, _Outcomes]:
    query = (
        select(Submission.id, Grade, Regrade)
        .select_from(Regrade)
        .join(Submission, Submission.number == Regrade.submission_number)
        .join(Grade, is_grade_before(rejudge))
        .where(Regrade.rejudge_id == rejudge.id, IS_USABLE)
    )
    before, after = {}, {}
    for submission, grade, regrade in session.execute(query):
        before[submission] = {name: getattr(grade, name) for name in _SCORED}
        after[submission] = {name: getattr(regrade, name) for name in _SCORED}
        if regrade.verdict == Verdict.ACCEPTED and regrade.timed_version_id is None:  # as applying it does
            after[submission]["speed"] = grade.speed
    return before, after


def marks_moved_by(session: Session, rejudge: Rejudge) -> list[MarkChange]:
    students, outcomes = session.scalars(STUDENTS).all(), _outcomes(session, rejudge)
    before, after = Scores(), Scores()
    for assigned in all_assigned(session):
        if not assigned.terms.item(rejudge.problem):
            continue
        records = records_of(session, assigned, None)
        for scores, outcome_of in zip((before, after), outcomes, strict=True):
            for record in records.values():
                record.attempts[rejudge.problem] = [
                    dataclasses.replace(attempt, **outcome_of.get(attempt.id, {}))
                    for attempt in record.attempts[rejudge.problem]
                ]
            scores |= scores_in(assigned, records, students)
    return changes_between(before, after)
