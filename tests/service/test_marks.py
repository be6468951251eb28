"""From attempts to marks."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warpgrade.service.course.marks import Attempt, mark_of
from warpgrade.service.course.terms import Standing, Terms


def test_a_time_is_read_in_the_assignments_zone():
    terms = Terms(
        title="One", problems=[{"problem": "a"}], time_zone="America/New_York", due_at="2030-07-01 23:59"
    )
    assert terms.due_at == datetime(2030, 7, 2, 3, 59, tzinfo=UTC)
    assert Terms.model_validate(terms.model_dump(mode="json")) == terms


DUE = datetime(2030, 1, 1, tzinfo=UTC)
ATTEMPTS = st.builds(
    Attempt,
    id=st.uuids().map(str),
    created_at=st.integers(-100, 100).map(lambda hours: DUE + timedelta(hours=hours)),
    verdict=st.sampled_from([None, "accepted", "wrong_answer", "compile_error", "grader_error"]),
    share_groups=st.floats(0, 1),
    speed=st.none() | st.floats(0, 9),
)


@given(st.lists(ATTEMPTS, max_size=6), st.integers(0, 100), st.integers(1, 100))
def test_a_score_stays_in_range_and_more_time_never_lowers_it(attempts, percent, hours):
    item = {"problem": "a", "points": 10, "speed_points": 2}
    terms = Terms(
        title="a", problems=[item], due_at=DUE, late_days=3, late_percent_per_day=percent, credit="groups"
    )
    plain, extended = (
        mark_of(terms.problems[0], Standing(terms, due), attempts).score or 0
        for due in (None, DUE + timedelta(hours=hours))
    )
    assert 0 <= plain <= extended <= 12


@pytest.mark.parametrize(("credit", "expected"), [("all", (0, 0)), ("groups", (5, 1))])
def test_a_file_that_compiles_for_some_cases_costs_an_attempt_if_it_earns_credit(credit, expected):
    terms = Terms(title="a", problems=[{"problem": "a"}], due_at=DUE, credit=credit)
    mark = mark_of(terms.problems[0], Standing(terms), [Attempt("a", DUE, "compile_error", share_groups=0.5)])
    assert (mark.score, mark.attempts_used) == expected
