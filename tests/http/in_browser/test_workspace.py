"""A student's page loses no work, spends no attempt twice, and says only what is so."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from support.browser import (
    PHONE,
    another_tab,
    button,
    follow,
    never_says,
    press,
    row,
    says,
    sign_in_as,
    write,
)
from support.deployment import script, wait_until
from support.homework import WRONG, in_hours
from warpgrade.grading.reading.joining import joined

pytestmark = [pytest.mark.browser, pytest.mark.slow]

RIGHT_CODE, WRONG_CODE = script()["source"], WRONG["source"]


@pytest.fixture
def workspace(homework, visit):
    def open_it(**options):
        page = visit(homework.student.name, f"/problems/{homework.slug}", **options)
        expect(page.locator(".cm-content")).to_be_visible()
        return page

    return open_it


def has_code(page, text):
    expect(page.locator("textarea[name=source]")).to_have_value(text)


def outcome(page, title):
    expect(page.locator("#result .outcome h2")).to_have_text(title)


def write_and_save(page, text):
    write(page, text)
    page.evaluate("dispatchEvent(new Event('blur'))")
    expect(page.locator("#saving")).to_contain_text("aved")


def submitted(homework):
    return [one for one in homework.student.get("submissions") if one["mode"] == "full"]


def with_finding(gpu_reports, line, text, message):
    finding = {"code": "a", "severity": "error", "line": line, "source_line": text, "message": message}
    return {"report": gpu_reports["full"] | {"verdict": "wrong_answer", "findings": [finding]}}


def test_typing_at_the_end_of_a_marked_line_keeps_its_break_and_the_mark_shows_code(
    homework, workspace, gpu_reports
):
    homework.set()
    rest = json.dumps(with_finding(gpu_reports, 1, "{", "It lacks a `:` here."))[1:]
    write(page := workspace(), "{\n" + rest)
    press(page, "Run")
    expect(page.locator(".cm-editor .line-message")).to_be_visible()
    marked = page.locator(".cm-editor .line-message").inner_html()
    page.locator(".cm-line.marked").click()
    page.keyboard.press("End")
    page.keyboard.type(":")
    has_code(page, "{:\n" + rest)
    assert marked == "It lacks a <code>:</code> here."


def test_an_older_tab_does_not_replace_the_newer_draft(homework, workspace):
    homework.set()
    older = workspace()
    newer = another_tab(older)
    write(newer, "the newer draft")
    newer.reload()
    has_code(newer, "the newer draft")
    write(older, "x")
    says(older, "A newer draft was saved")
    newer.reload()
    has_code(newer, "the newer draft")
    follow(newer, "Drafts")
    row(newer, "Typed beside a newer draft").get_by_role("link", name="Load").click()
    has_code(newer, "x")
    row(newer, "the newer draft").get_by_role("link", name="Load").first.click()
    has_code(newer, "the newer draft")


def test_a_draft_follows_the_student_to_another_machine_even_if_it_was_typed_offline(homework, workspace):
    homework.set()
    page = workspace()
    page.context.set_offline(True)
    write(page, "typed on a train")
    says(page, "Kept in this browser only", "#saving")
    page.goto("about:blank")
    page.context.set_offline(False)
    page.goto(f"/problems/{homework.slug}")
    has_code(page, "typed on a train")
    has_code(workspace(), "typed on a train")


def test_a_draft_that_an_earlier_release_left_in_the_browser_is_taken_up(homework, workspace):
    homework.set()
    page, key = workspace(), f"warpgrade:{homework.student.get('me')['id']}:{homework.slug}"
    page.evaluate("key => localStorage.setItem(key, 'from before')", key)
    page.reload()
    has_code(page, "from before")
    has_code(workspace(), "from before")


def test_a_double_click_on_submit_spends_one_attempt(homework, workspace):
    homework.set(max_attempts=5)
    write(page := workspace(), WRONG_CODE)
    press(page, "Submit")
    outcome(page, "Wrong answer")
    press(page, "Submit")
    says(page, "it cost no further attempt")
    write(page, RIGHT_CODE)
    button(page, "Submit").dblclick(delay=150)
    outcome(page, "Accepted")
    assert homework.mark("attempts_used") == (2,)


@pytest.mark.parametrize("between", ["a reload", "a run"])
def test_sending_again_after_a_lost_answer_spends_one_attempt(homework, workspace, between):
    homework.set(max_attempts=5)
    write(page := workspace(), RIGHT_CODE)
    page.route(f"**/problems/{homework.slug}", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Submit")
    says(page, "connection to the server is lost")
    if between == "a reload":
        page.reload()
        has_code(page, RIGHT_CODE)
    else:
        press(page, "Run")
        outcome(page, "The example passed")
    with page.expect_response(lambda response: response.status == 202):
        press(page, "Submit")
    outcome(page, "Accepted")
    assert len(submitted(homework)) == 1


def test_where_the_last_attempt_counts_earlier_code_can_be_the_last_again(homework, workspace):
    homework.set(counts="last")
    page = workspace()
    for code, title in ((RIGHT_CODE, "Accepted"), (WRONG_CODE, "Wrong answer"), (RIGHT_CODE, "Accepted")):
        write(page, code)
        press(page, "Submit")
        outcome(page, title)
    assert homework.mark("score", "attempts_used") == (10, 3)


def test_a_second_reset_leaves_its_undo(homework, workspace):
    homework.set()
    write(page := workspace(), "my work")
    follow(page, "Reset")
    follow(page, "Reset")
    press(page, "Undo")
    has_code(page, "my work")


@pytest.mark.parametrize("how", ["as practice before", "after the close", "by a returned attempt"])
def test_solved_never_stands_beside_no_mark(homework, course, workspace, how):
    homework.switch(practice=True)
    if how != "as practice before":
        homework.set(due_at=in_hours(-1 if how == "after the close" else 1))
    sent = homework.submit(script())["id"]
    if how == "as practice before":
        homework.set()
    if how == "by a returned attempt":
        course.ta.post(f"submissions/{sent}/return", {"reason": "Not theirs"})
    never_says(page := workspace(), "Solved", "#standing")
    says(page, "Your accepted submission does not count here", "#standing")
    page.goto("/")
    expect(
        page.get_by_role("listitem").filter(has=page.locator(f"a[href$='/{homework.slug}']")).locator(".good")
    ).to_have_count(0)


def test_each_attempt_says_what_it_does_for_the_mark(homework, course, visit):
    homework.set()
    returned, outdone, counting = (homework.submit(body)["id"] for body in (script(), WRONG, script()))
    run, late = homework.submit(script(), mode="sample")["id"], homework.submit(script())
    course.ta.post(f"submissions/{returned}/return", {"reason": "Not theirs"})
    homework.set(due_at=(datetime.fromisoformat(late["created_at"]) - timedelta(milliseconds=1)).isoformat())
    page = visit(homework.student.name, "/submissions")
    expected = {
        returned: "Returned: no mark",
        outdone: "is from another attempt",
        counting: "Counts for",
        late["id"]: "After the close",
        run: "Example passed",
    }
    rows = {
        one: page.get_by_role("row").filter(has=page.locator(f"a[href$='{one}']")).inner_text()
        for one in expected
    }
    assert {one: text for one, text in rows.items() if expected[one] not in text} == {}
    assert "Accepted" not in rows[run]
    for one in (returned, late["id"]):
        page.goto(f"/submissions/{one}")
        says(page, expected[one])
        never_says(page, "Counts for")


def test_a_page_left_open_past_the_deadline_says_so_before_it_sends(homework, workspace):
    homework.switch(practice=True)
    homework.set()
    write(page := workspace(), RIGHT_CODE)
    homework.set(due_at=in_hours(-1))
    press(page, "Submit")
    says(page, "so nothing was submitted", "#message")
    assert submitted(homework) == []
    press(page, "Submit as practice")
    outcome(page, "Accepted")
    assert [one["assignment"] for one in submitted(homework)] == [None]


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ({}, {"counts": "last"}, "the last attempt counts now"),
        ({"max_attempts": 5}, {"max_attempts": 2}, "only one attempt left"),
    ],
)
def test_terms_that_worsen_under_an_open_page_are_said_before_it_sends(
    homework, workspace, before, after, cause
):
    homework.set(**before)
    homework.submit(script())
    write(page := workspace(), WRONG_CODE)
    homework.set(**after)
    press(page, "Submit")
    says(page, cause, "#message")
    says(page, "The last attempt counts" if "counts" in after else "1 attempt left", "#standing")
    assert len(submitted(homework)) == 1
    press(page, "Submit")
    outcome(page, "Wrong answer")


def test_the_attempts_left_fall_while_one_is_graded(homework, workspace, holding):
    homework.set(max_attempts=1, title="Lab 1")
    write(page := workspace(), WRONG_CODE)
    with holding():
        press(page, "Submit")
        says(page, "0 attempts left", "#standing")
        says(page, "No attempts left for Lab 1", "#stakes")
    outcome(page, "Wrong answer")


def test_a_grade_that_a_busy_host_put_off_says_so(homework, workspace):
    homework.set()
    write(page := workspace(), script(verdict="grader_error", code="grader-busy")["source"])
    press(page, "Submit")
    says(page, "tries again by itself. That costs you nothing.", "#result")


def test_a_late_submission_names_its_assignment_and_points_and_reopens_for_it(homework, visit):
    homework.set(title="Week 2", due_at=in_hours(-1), late_days=1, late_percent_per_day=10)
    homework.set(second := f"{homework.slug}-again", title="Week 3")
    first = homework.submit(script(), assignment=homework.slug)["id"]
    homework.submit(script(), assignment=second)
    page = visit(homework.student.name, f"/submissions/{first}")
    says(page, "Counts for Week 2: 9 / 10 points, 1 day late")
    follow(page, "Open in the editor")
    expect(page.locator("select.caution option:checked")).to_have_text("10% off, late for Week 2")


def test_a_recovered_draft_is_said_to_differ_from_the_graded_code(homework, workspace):
    homework.set()
    write_and_save(page := workspace(), WRONG_CODE)
    press(page, "Run")
    outcome(page, "Wrong answer")
    page.evaluate("() => { window.fetch = () => Promise.reject() }")  # offline, a last save can still get out
    write(page, RIGHT_CODE)
    page.reload()
    has_code(page, RIGHT_CODE)
    says(page, "differs from the code graded below", "#message")


def test_a_grade_that_stopped_early_does_not_say_that_every_case_passed(homework, visit, gpu_reports):
    homework.set()
    sent = homework.submit(script(report=gpu_reports["full"] | {"verdict": "time_limit"}))["id"]
    says(visit(homework.student.name, f"/submissions/{sent}"), "passed before grading stopped")


def test_an_open_page_changes_its_button_when_the_deadline_comes(homework, workspace):
    homework.switch(practice=True)
    page = workspace()
    homework.set(due_at=(datetime.now(UTC) + timedelta(seconds=2)).isoformat())
    page.reload()
    expect(button(page, "Submit as practice")).to_be_visible()


def test_a_run_during_a_submit_leaves_its_verdict_in_sight(homework, workspace, holding):
    homework.set()
    write(page := workspace(), WRONG_CODE)
    with holding():
        press(page, "Submit")
        wait_until(lambda: submitted(homework))
        write(page, RIGHT_CODE)
        press(page, "Run")
        wait_until(lambda: len(homework.student.get("submissions")) == 2)
    outcome(page, "The example passed")
    says(page, "Wrong answer", "#results")
    follow(page, "Show its report")
    outcome(page, "Wrong answer")


def test_an_open_walkthrough_appears_once_it_is_earned(homework, workspace):
    homework.set(release="solved")
    follow(page := workspace(), "Walkthrough")
    says(page, "Not yet")
    write(page, RIGHT_CODE)
    press(page, "Submit")
    says(page, "The reference kernel", "#tabs h2:last-of-type")


def test_the_chosen_assignment_stays_chosen(homework, workspace):
    homework.set()
    homework.set(second := f"{homework.slug}-again", due_at=in_hours(2), title="Again")
    chooser = (page := workspace()).locator("select[name=assignment]")
    chooser.select_option(second)
    write(page, RIGHT_CODE)
    press(page, "Run")
    outcome(page, "The example passed")
    page.reload()
    expect(chooser).to_have_value(second)
    press(page, "Submit")
    outcome(page, "Accepted")
    assert [one["assignment"] for one in submitted(homework)] == [second]
    expect(workspace().locator("select[name=assignment]")).to_have_value(second)


def test_a_submit_is_compared_with_the_submit_before_it(homework, visit):
    homework.set()
    homework.submit(script(name="submitted before"))
    homework.submit(script(name="now"), mode="sample")
    page = visit(homework.student.name, f"/submissions/{homework.submit(script(name='now'))['id']}")
    says(page, "submitted before", "del")


def test_a_page_left_open_does_not_submit_or_save_as_whoever_signed_in_since(homework, course, workspace):
    homework.set()
    page, other = workspace(), course.user(f"student_after_{homework.slug}")
    sign_in_as(page, course, other.name)
    write(page, RIGHT_CODE)
    press(page, "Submit")
    says(page, f"{other.name} has signed in since", "#message")
    assert other.get("submissions") == []
    expect(another_tab(page).locator("textarea[name=source]")).not_to_have_value(RIGHT_CODE)
    sign_in_as(page, course, homework.student.name)
    press(page, "Submit")
    outcome(page, "Accepted")


def test_a_run_ends_though_the_open_leaderboard_was_switched_off(homework, workspace):
    homework.switch(practice=True, leaderboard=True)
    follow(page := workspace(), "Leaderboard")
    says(page, "No times yet")
    homework.switch(leaderboard=False)
    write(page, RIGHT_CODE)
    press(page, "Run")
    outcome(page, "The example passed")
    says(page, "leaderboard is switched off")


def test_with_practice_switched_off_the_page_says_so_and_keeps_the_code(homework, workspace):
    homework.switch(practice=True)
    write_and_save(page := workspace(), RIGHT_CODE)
    homework.switch(practice=False)
    press(page, "Run")
    says(page, "no longer open to you", "#message")
    page.reload()
    has_code(page, RIGHT_CODE)


def test_results_fit_a_phone(homework, workspace, gpu_reports):
    homework.set(title="A laboratory with a rather long title")
    sent = homework.submit(script(report=gpu_reports["full"]))["id"]
    page = workspace(viewport=PHONE)
    for path in (page.url, f"{page.url}?tab=history", "/submissions", f"/submissions/{sent}"):
        page.goto(path)
        overflowing = "[document.documentElement, ...document.querySelectorAll('.results, .table')]"
        overflowing += ".filter(one => one.scrollWidth > one.clientWidth).map(one => one.ariaLabel)"
        assert page.evaluate(overflowing) == [], path


def test_several_files_go_into_the_editor_and_a_finding_leads_to_its_own(workspace, homework, gpu_reports):
    report = with_finding(gpu_reports, 2, "x = 1", "Here.")
    report["report"]["findings"][0]["file"] = "b.py"
    homework.set()
    homework.submit(script(**report))
    files = {
        "a.py": "é = 0\r\nx = 1".encode("utf-16"),
        "__init__.py": b"",
        "b.py": b"\nx = 1\n",
        "c.pdf": b"%PDF",
    }
    page = workspace()
    page.get_by_label("Upload").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )
    says(page, "3 files are in the editor")
    has_code(page, joined({"a.py": "é = 0\nx = 1", "__init__.py": "", "b.py": "\nx = 1"}))
    page.get_by_role("link", name="b.py, line 2").click()
    page.keyboard.type("0")
    has_code(page, joined({"a.py": "é = 0\nx = 1", "__init__.py": "", "b.py": "\n0x = 1"}))


def test_a_dropped_folder_goes_into_the_editor(workspace, homework, tmp_path):
    homework.set()
    for path in ("lab/ops/a.py", "lab/b.py", "lab/.git/c.py", "lab/d.txt"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text("x = 1")
    page = workspace()
    box, session = page.locator(".cm-content").bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path / "lab")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "data": data}
        )
    has_code(page, joined({"lab/b.py": "x = 1", "lab/ops/a.py": "x = 1"}))
