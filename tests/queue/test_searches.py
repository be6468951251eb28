"""The search for a mistake's line follows the grade, and is in nobody's way."""

import pytest
from sqlalchemy import select

from support.deployment import Deployment, script, wait_until
from warpgrade.store.tables import Job, Submission

pytestmark = pytest.mark.slow


def test_a_search_makes_way_for_grades_and_then_adds_to_the_report(new_storage, tmp_path):
    def send(finds, **params):
        body = script(verdict="wrong_answer", code="wrong-values", finds=finds)
        return one.submit(student, body, wait=60, **params)

    def now(submission):
        return one.get(student, f"submissions/{submission['id']}")

    with Deployment(new_storage(), tmp_path) as one:
        (student,), _ = one.users("student"), (tmp_path / "searching").touch()
        one.start("serve", slots=1)
        named = send("no-maximum")
        assert (named["report"]["search"], named["is_searching"]) == ("pending", True)
        wait_until(lambda: one.runs()[-1]["name"] == "a search")

        # The only slot is searching, and each of these is answered all the same.
        overtaken, bare = send("faulty-line", mode="sample"), send("faulty-line", mode="sample")
        assert [now(each)["is_searching"] for each in (named, overtaken, bare)] == [True, False, True]

        (tmp_path / "searching").unlink()
        wait_until(lambda: not now(bare)["is_searching"] and not now(named)["is_searching"])
        report = now(named)["report"]
        assert (report["verdict"], report["search"], report["summary"]) == (
            "wrong_answer",
            "done",
            "Line 1: Here.",
        )
        with one.writing() as session:
            mistakes = session.scalars(select(Submission.mistake).order_by(Submission.number)).all()
            assert mistakes == ["no-maximum", "wrong-values", "wrong-values"]
            assert not session.scalars(select(Job)).all()
