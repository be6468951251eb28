"""An instructor's edits are never lost, and never replace another's unasked. The checks are real."""

import io
import itertools
import zipfile
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from support.browser import (
    another_tab,
    button,
    follow,
    never_says,
    press,
    press_twice,
    row,
    says,
    upload,
    write,
)
from support.homework import in_hours
from support.submissions import problem as bundled
from warpgrade import Grader
from warpgrade.authoring.template import new_problem_files
from warpgrade.problems.archive import pack, unpack
from warpgrade.problems.folder import Problem
from warpgrade.store.problems import current_problem, publish, publish_bundled

pytestmark = [pytest.mark.browser, pytest.mark.slow]

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def make_grader():
    return Grader


@pytest.fixture
def live(course):
    """A published problem."""
    slug = f"own-{next(NUMBERS)}"

    def publish_with(**changes):
        with course.service.database.writing() as session:
            publish(session, version := Problem.from_files(slug, new_problem_files(slug) | changes))
        return version.version

    def statement():
        return course.ta.get(f"problems/{slug}")["statement"]

    def assign():
        terms = {"title": f"Lab on {slug}", "problems": [{"problem": slug}], "due_at": in_hours(1)}
        course.instructor.call("PUT", f"assignments/{slug}", terms)

    version, path = publish_with(), f"/course/problems/{slug}"
    return SimpleNamespace(**locals(), files=new_problem_files(slug))


@pytest.fixture
def editor(visit, live):
    def open_it(name="instructor"):
        page = visit(name, f"{live.path}/edit")
        page.on("dialog", lambda dialog: dialog.accept())
        return page

    return open_it


def file(page, name):
    return page.locator(f".file[data-path='{name}']")


def opened(page, name):
    if file(page, name).get_attribute("open") is None:
        file(page, name).locator("summary").click()
    return file(page, name)


def holds(page, name, text):
    expect(file(page, name).locator("textarea")).to_have_value(text)


def outcome(page, title):
    expect(page.locator(".outcome h2")).to_have_text(title)


def add_file(page, name):
    page.get_by_label("Another file").fill(name)
    press(page, "Add it")


def fail_a_check(page, live):
    opened(page, "problem.toml")
    write(page, "misspelt = 1\n" + live.files["problem.toml"], "problem.toml")
    press(page, "Check")
    outcome(page, "The check failed")


def test_added_removed_and_edited_files_are_there_on_another_machine(editor):
    add_file(page := editor(), "notes.md")
    press(opened(page, "starter.py"), "Remove this file")
    expect(file(page, "starter.py")).to_have_count(0)
    opened(page, "notes.md")
    write(page, "Typed just before leaving.", "notes.md")
    follow(page, "People")
    says(page, "Import a roster")
    holds(page := editor(), "notes.md", "Typed just before leaving.")
    expect(file(page, "starter.py")).to_have_count(0)
    press(page, "Discard them")
    expect(file(page := editor(), "starter.py")).to_have_count(1)
    never_says(page, "unpublished edits")


def test_two_tabs_edits_are_both_kept(editor, live):
    write(first := editor(), "One.", "statement.md")
    says(first, "Edits saved")
    second = another_tab(first)
    write(second, "Two.", "statement.md")
    expect(second.locator("#saving")).to_have_text("Edits saved")
    write(first, "Three.", "statement.md")
    says(first, "Yours are saved apart")
    for page, text in ((first, "Three."), (second, "Two.")):
        page.reload()
        holds(page, "statement.md", text)


def test_edits_outlast_a_lost_connection(editor):
    (page := editor()).context.set_offline(True)
    write(page, "Typed offline.", "statement.md")
    press(page, "Check")
    says(page, "Not saved", "#saving")
    page.context.set_offline(False)
    expect(page.locator("#saving")).to_have_text("Edits saved")
    holds(editor(), "statement.md", "Typed offline.")


def test_edits_that_an_earlier_release_left_in_the_browser_are_taken_up(course, editor, live):
    key = f"warpgrade:{course.instructor.get('me')['id']}:{live.slug}:{live.version}:statement.md"
    (page := editor()).evaluate("key => localStorage.setItem(key, 'From before.')", key)
    page.reload()
    says(page, "Edits saved")
    holds(editor(), "statement.md", "From before.")


@pytest.mark.thorough
def test_publish_takes_the_edits_made_after_the_check(editor, live):
    press(page := editor(), "Check")
    outcome(page, "The check passed")
    write(page, edited := live.files["statement.md"] + "\nA late thought.\n", "statement.md")
    press(page, "Publish")
    says(page, "Nothing is published yet")
    outcome(page, "The check passed")
    press(page, "Publish")
    says(page, "Published as version")
    assert live.statement() == edited
    never_says(page, "Unpublished work")


def test_a_new_problem_has_the_chosen_entry_and_its_students_get_an_added_helper(course, visit):
    page = visit("instructor", "/course/problems")
    page.get_by_label("Short name").fill("alone")
    page.get_by_label("Start from").select_option(label="A small problem: a kernel alone")
    press(page, "Start writing")
    holds(page, "problem.toml", (files := new_problem_files("alone", entry="launch"))["problem.toml"])
    add_file(page, helper := "helpers/maths.py")
    write(page, code := "import triton\n@triton.jit\ndef square(x):\n    return x * x\n", helper)
    opened(page, right := "solutions/accepted/block_per_program.py")
    write(
        page,
        "from maths import square\n" + files[right].replace("difference * difference", "square(difference)"),
        right,
    )
    press(opened(page, "reference.py"), "Remove this file")  # its mutants would take most of the time
    press(page, "Check")
    outcome(page, "The check passed")
    press(page, "Publish")
    says(page, "Published as version")
    assert unpack(course.ta.request("GET", "problems/alone/archive").content)[1][helper] == code


@pytest.mark.thorough
def test_faults_outlast_a_new_file_and_follow_their_line(editor, live):
    fail_a_check(page := editor(), live)
    add_file(page, "notes.md")
    outcome(page, "The check failed")
    opened(page, "problem.toml").locator(".cm-line").first.click()
    page.keyboard.press("Home")
    page.keyboard.insert_text("# one\n# two\n")
    follow(page, "problem.toml, line 1")
    expect(file(page, "problem.toml").locator(".cm-activeLine")).to_have_text("misspelt = 1")


@pytest.mark.thorough
def test_typing_at_the_end_of_a_marked_line_keeps_its_break(editor, live):
    fail_a_check(page := editor(), live)
    follow(page, "problem.toml, line 1")
    expect(page.locator(".cm-line.marked")).to_have_text("misspelt = 1")
    page.keyboard.press("End")
    page.keyboard.type("2")
    holds(page, "problem.toml", "misspelt = 12\n" + live.files["problem.toml"])


def test_a_double_click_makes_one_check_which_can_be_cancelled(course, editor, live):
    press_twice(page := editor(), "Check")
    assert [one["slug"] for one in course.instructor.get("drafts")].count(live.slug) == 1
    press(page, "Cancel the check")
    outcome(page, "The check was cancelled")


def test_a_file_is_renamed_and_a_refused_name_gets_its_reason(editor, live):
    page = editor()
    write(page, "Not yet saved.", "statement.md")
    page.get_by_label("Another file").fill("figure.pdf")
    press(page, "Check")
    says(page, "is of a kind that a problem does not hold")
    holds(page, "statement.md", "Not yet saved.")
    page.get_by_label("Another file").fill("")
    opened(page, "starter.py").get_by_label("New name").fill("old_starter.py")
    page.keyboard.press("Enter")
    holds(page, "old_starter.py", live.files["starter.py"])
    expect(file(page, "starter.py")).to_have_count(0)


@pytest.mark.thorough
def test_publishing_over_a_newer_version_shows_what_it_would_undo(editor, live):
    write(page := editor(), mine := live.files["statement.md"] + "\nMine.\n", "statement.md")
    press(page, "Check")
    outcome(page, "The check passed")
    live.publish_with(**{"statement.md": "Theirs."})
    press(page, "Publish")
    assert live.statement() == "Theirs."
    says(page, "Publishing undoes its changes to statement.md")
    says(page, "Theirs.", "del")
    press(page, "Go ahead")
    assert live.statement() == mine


@pytest.mark.thorough
def test_a_zip_says_what_was_left_out_and_asks_before_it_replaces_a_live_problem(visit, live):
    live.assign()
    data = io.BytesIO(
        pack(live.slug, live.files | {"statement.md": live.files["statement.md"] + "\nZipped.\n"})
    )
    with zipfile.ZipFile(data, "a") as archive:
        archive.writestr(f"{live.slug}/figure.png", b"")
    upload(page := visit("instructor", "/course/problems"), "A zip", "a.zip", data.getvalue())
    press(page, "Upload and check")
    outcome(page, "The check passed")
    left_out = page.locator("main").inner_text()
    press(page, "Publish")
    assert "Zipped." not in live.statement()
    says(page, f"It is in Lab on {live.slug}, which has not closed")
    assert "The zip also held" in left_out and "figure.png" in left_out


@pytest.mark.thorough
def test_versions_and_unpublished_work_outlast_many_other_checks(course, editor, live):
    fail_a_check(page := editor("instructor_second"), live)
    second = live.publish_with(**{"statement.md": "Second."})
    for number in range(11):
        broken = {"file": pack("other", {"problem.toml": f"n = {number}"})}
        course.instructor.request("POST", "problems/other/drafts", files=broken).raise_for_status()
    page.goto(live.path)
    expect(row(page, "instructor_second", "Unpublished work")).to_contain_text("Failed its check")
    expect(row(page, second, "Versions")).to_contain_text("Live")
    follow(page, live.version)
    says(page, "Second.", "del")
    press(page, "Make it live")
    assert live.statement() == live.files["statement.md"]


def test_an_upgrade_leaves_an_assigned_problem_until_it_is_asked(course, visit):
    with course.service.database.writing() as session:
        for slug in ("row-sum", "vector-add"):
            publish(
                session,
                Problem.from_files(slug, bundled(slug).files | {"statement.md": "An earlier release's."}),
            )
            current_problem(session, slug).bundled = True
    terms = {"title": "Live", "problems": [{"problem": "row-sum"}], "due_at": in_hours(1)}
    course.instructor.call("PUT", "assignments/live", terms)
    publish_bundled(course.service.deployment.database)

    def are_new():
        return [
            course.ta.get(f"problems/{slug}")["version"] == bundled(slug).version
            for slug in ("row-sum", "vector-add")
        ]

    assert are_new() == [False, True]
    says(page := visit("instructor", "/course/problems/row-sum"), "bundles a newer version")
    press(row(page, "Bundled with this release"), "Make it live")
    assert are_new() == [True, True]


def test_a_retired_problem_is_not_offered_until_it_is_back(visit, live):
    press(page := visit("instructor", live.path), "Retire it")
    page.goto("/course/new-assignment")
    expect(page.locator(f"[value={live.slug}]")).to_have_count(0)
    page.goto(live.path)
    press(page, "Bring it back")
    live.assign()
    press(page, "Retire it")
    says(page, "holds the problem, and has not closed")
    expect(button(page, "Retire it")).to_be_visible()


@pytest.mark.thorough
def test_the_message_of_a_lost_connection_goes_once_it_is_back(editor):
    opened(page := editor(), "statement.md")
    page.context.set_offline(True)
    write(page, "Typed on a train.", "statement.md")
    says(page, "connection to the server is lost", "#message")
    page.context.set_offline(False)
    says(page, "Edits saved", "#saving")
    expect(page.locator("#message")).to_be_empty()
    expect(file(page, "statement.md").locator(".preview")).to_have_text("Typed on a train.")
