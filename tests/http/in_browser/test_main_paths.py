"""The pages in Chromium, against `warpgrade serve` and real grading."""

import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from support import browser as browsers
from support.browser import (
    DESKTOP,
    PASSWORD,
    PHONE,
    downloaded_rows,
    follow,
    join,
    press,
    serious_findings,
    write,
)
from support.course import Person
from support.deployment import Deployment
from support.site import HOSTILE
from support.submissions import RIGHT, edit, in_run, line_of, problem
from warpgrade.problems.archive import pack

pytestmark = [pytest.mark.browser, pytest.mark.slow]

WRONG = edit('-float("inf")', "0.0")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with Deployment({"data": folder / "data"}, folder) as deployment, browsers.chromium() as browser:
        printed = deployment.start("serve", real=True).printed
        staff = Person(deployment.client, re.search(r"wg_\S+", printed)[0])

        def link(name):
            return staff.post(f"users/{staff.post('users', {'name': name})['id']}/link")["url"]

        def window(**options):
            return browsers.window(browser, deployment.url, **options)

        with window() as page:
            join(page, re.search(r"http\S+/join/\S+", printed)[0])
            signed_in = page.context.storage_state()
        yield SimpleNamespace(staff=staff, link=link, window=window, as_staff={"storage_state": signed_in})


@pytest.fixture
def student(site, request):
    with site.window() as page:
        page.login = request.node.name[5:60]
        join(page, site.link(page.login))
        follow(page, "Softmax")
        yield page


def code(page):
    return page.locator("textarea[name=source]")


def outcome(page, title):
    expect(page.locator(".outcome h2")).to_have_text(title)


def sign_in(page, login):
    page.get_by_label("Login").fill(login)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator(".who")).to_contain_text(login)


def test_a_student_sees_the_marked_line_mends_it_and_passes(student):
    page = student
    page.goto("/account")
    press(page, "Sign out")
    page.goto("/problems/softmax")
    sign_in(page, page.login)
    expect(page.locator(".prose math").first).to_be_visible()
    write(page, WRONG)
    page.keyboard.press("Control+Shift+Enter")
    outcome(page, "Wrong answer")
    expect(page.locator(".outcome p").first).to_contain_text(
        f"Line {line_of('other=0.0', WRONG)}: The padding lanes"
    )
    expect(page.locator(".cm-line.marked.error")).to_contain_text("other=0.0")
    expect(page.locator(".cm-editor .line-message")).to_contain_text("padding lanes")
    expect(page.locator(".overview [role=img] .wrong").first).to_be_visible()

    follow(page, f"Line {line_of('other=0.0', WRONG)}")
    for key in ("End", *["Backspace"] * 4):
        page.keyboard.press(key)
    page.keyboard.insert_text('-float("inf"))')
    expect(page.locator(".cm-line.marked")).to_have_count(0)
    page.keyboard.press("Control+Enter")
    outcome(page, "The example passed")
    press(page, "Submit")
    outcome(page, "Accepted")
    expect(page.locator("#standing")).to_contain_text("Solved")
    expect(page.locator("#result")).to_contain_text("simulated GPU, so it has no times")
    press(page, "Show the IR and PTX")
    expect(page.locator("#result")).to_contain_text("tt.load")

    follow(page, "Walkthrough")
    expect(page.get_by_role("heading", name="The reference kernel")).to_be_visible()
    follow(page, "History")
    page.get_by_role("row").filter(has_text="Run").get_by_role("link").click()
    expect(page.locator("del")).to_contain_text("other=0.0")
    expect(page.locator("ins")).to_contain_text('other=-float("inf")')


def test_a_mistake_that_nobody_listed_gets_its_line_after_the_verdict(student):
    page, source = student, edit("columns < width", "columns < width - 1")
    write(page, source)
    page.keyboard.press("Control+Enter")
    outcome(page, "Wrong answer")
    expect(page.locator(".outcome")).to_contain_text(f"Line {line_of('width - 1', source)}: ")
    expect(page.locator(".cm-line.marked.error")).to_contain_text("width - 1")
    expect(page.locator("[data-searching]")).to_have_count(0)


def test_an_instructor_publishes_assigns_and_exports(site):
    with site.window(**site.as_staff, timezone_id="Europe/Berlin") as page, site.window() as pupil:
        page.goto("/course/problems")
        page.get_by_label("Short name").fill("squares")
        press(page, "Start writing")
        write(page, "# Squares\n\nCompute $x^2$, **quickly**.", "statement.md")
        expect(page.locator("details[open] .preview strong")).to_have_text("quickly")
        expect(page.locator("#saving")).to_have_text("Edits saved")
        page.reload()
        expect(page.locator("details[open] .preview msup")).to_be_visible()
        page.get_by_text("problem.toml", exact=True).click()
        settings = page.get_by_label("problem.toml", exact=True).and_(page.locator("textarea")).input_value()
        write(page, f"misspelt = 1\n{settings}", "problem.toml")
        press(page, "Check")
        outcome(page, "The check failed")
        follow(page, "problem.toml, line 1")
        expect(page.locator(".cm-line.marked")).to_have_text("misspelt = 1")
        write(page, settings, "problem.toml")
        press(page, "Check again")
        outcome(page, "The check passed")
        right = page.locator("[data-path^='solutions/accepted'] textarea").input_value()
        press(page, "Publish")
        follow(page, "Assign it")
        page.get_by_label("Title").fill("Week 1")
        page.get_by_label("Short name").fill("week-1")
        page.get_by_label("Due").fill("2199-07-01T23:59")
        press(page, "Save the assignment")
        expect(page.locator("main")).to_contain_text("1 Jul 2199, 23:59 CEST")

        follow(page, "People")
        page.get_by_label("any CSV").set_input_files(
            {"name": "r.csv", "mimeType": "text/csv", "buffer": b"login\npupil"}
        )
        press(page, "Import")
        invitations = downloaded_rows(page, lambda: press(page, "Download invitations"))
        join(pupil, next(row["link"] for row in invitations if row["login"] == "pupil"))
        follow(pupil, "Squares")
        write(pupil, right)
        press(pupil, "Submit")
        expect(pupil.locator("#standing")).to_contain_text("10 / 10 points")

        page.goto("/course/problems/squares")
        press(page, "Preview a rejudge")
        press(page, "Apply")
        expect(page.locator("main")).to_contain_text("0 of 1 grade changed")
        follow(page, "Gradebook")
        grades = downloaded_rows(page, lambda: press(page, "Export as CSV"))
        assert [row["Week 1"] for row in grades if "pupil" in row.values()] == ["10"]


def test_completion_drafts_files_and_reset(student):
    page = student
    write(page, "")
    page.keyboard.type("tl.prog")
    expect(page.get_by_role("option")).to_have_text(["program_id(axis)", "num_programs(axis)"])
    page.get_by_role("option").first.click()
    page.reload()
    expect(page.locator(".cm-content")).to_have_text("tl.program_id")
    notebook = {"nbformat": 4, "cells": [{"cell_type": "code", "source": ["uploaded = 1"]}]}
    file = {"name": "a.ipynb", "mimeType": "text/plain", "buffer": json.dumps(notebook).encode("utf-16")}
    page.get_by_label("Upload").set_input_files(file)
    expect(page.locator(".cm-content")).to_contain_text("uploaded = 1")
    dropping = (
        "text => { const data = new DataTransfer(); data.items.add(new File([text], 'a.py')); return data }"
    )
    for text in ("dropped = 1", "%PDF"):
        page.dispatch_event(".cm-content", "drop", {"dataTransfer": page.evaluate_handle(dropping, text)})
        expect(code(page)).to_have_value("dropped = 1")
    expect(page.locator("#message")).to_contain_text("is a PDF")
    follow(page, "Reset")
    expect(code(page)).to_have_value(problem().files["starter.py"])
    press(page, "Undo")
    expect(code(page)).to_have_value("dropped = 1")


def test_the_place_in_the_queue_and_each_case_show_live(site, student):
    student.evaluate("""window.seen = [];
        new MutationObserver(() => seen.push(result.innerText)).observe(main, {subtree: true, childList: true})""")
    write(student, RIGHT)
    slots = sum(worker["slots"] for worker in site.staff.get("queue")["workers"])
    for _ in range(slots):
        site.staff.submit({"source": in_run("import time; time.sleep(4)")}, wait=0, mode="sample")
    press(student, "Submit")
    outcome(student, "Accepted")
    shown = student.evaluate("seen")
    assert any(re.search(r"Place \d in the queue", text) for text in shown)
    assert len({text.count(" passed") for text in shown if text.startswith("Grading")}) > 3


def test_a_lost_connection_or_answer_loses_nothing_and_doubles_nothing(site, student):
    page, message = student, student.locator("#message")
    write(page, RIGHT)
    page.context.set_offline(True)
    press(page, "Submit")
    expect(message).to_contain_text("connection to the server is lost. Your draft is kept")
    page.context.set_offline(False)

    page.route("**/problems/softmax", lambda route: (route.fetch(), route.abort()), times=1)
    with page.expect_event("requestfailed"):
        press(page, "Submit")
    page.route(re.compile(r"/events|submission="), lambda route: route.abort())
    press(page, "Submit")
    expect(message).to_contain_text("is lost. The submission is stored")
    page.unroute_all()
    outcome(page, "Accepted")
    expect(message).to_be_empty()
    assert len(site.staff.get("submissions", user=page.login)) == 1


def test_an_ended_session_says_so_and_keeps_the_draft(student):
    page = student
    write(page, RIGHT)
    page.context.clear_cookies(name="warpgrade_session")
    press(page, "Run")
    expect(page.locator("#message")).to_contain_text("Your session has ended. Your draft is kept")
    page.route("**/draft", lambda route: route.abort())  # or its retry races the new tab's loading
    with page.context.expect_page() as opened:
        follow(page, "Sign in again")
    sign_in(opened.value, page.login)
    opened.value.goto("/problems/softmax")
    expect(code(opened.value)).to_have_value(RIGHT)
    press(page, "Run")
    outcome(page, "The example passed")


@pytest.mark.parametrize("lacking", ["scripts", "the editor"])
def test_a_plain_text_area_submits(site, lacking):
    with site.window(java_script_enabled=lacking != "scripts") as page:
        page.route("**/editor.js", lambda route: route.fulfill(status=404))
        join(page, site.link(f"without {lacking}"))
        follow(page, "Softmax")
        page.get_by_label("Your code").fill(RIGHT)
        press(page, "Run")
        outcome(page, "The example passed")
        expect(code(page)).to_have_value(RIGHT)


def test_by_keyboard_alone(student):
    page = student
    expect(page.locator(".cm-content")).to_be_visible()

    def tab_to(selector, key="Tab"):
        for _ in range(40):
            page.keyboard.press(key)
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"the keyboard never reached {selector}")

    tab_to("#tab-background")
    page.keyboard.press("Enter")
    expect(page.locator("#tab-background[aria-current]")).to_be_focused()
    tab_to(".cm-content")
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(WRONG)
    page.keyboard.press("Escape")
    tab_to("button[value=sample]", "Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#spoken")).to_contain_text("Wrong answer")
    tab_to(".cm-content")
    page.keyboard.press("Escape")
    tab_to(".at-line a")
    page.keyboard.press("Enter")
    expect(page.locator(".cm-activeLine")).to_contain_text("other=0.0")
    expect(code(page)).to_have_value(WRONG)


def test_a_kernels_own_markup_stays_text_in_the_live_page(student):
    page = student
    source = in_run(f"print({HOSTILE!r})\nraise ValueError({HOSTILE!r})")
    page.get_by_label("Upload").set_input_files(
        {"name": HOSTILE, "mimeType": "text/plain", "buffer": source.encode()}
    )
    expect(page.locator("#message")).to_contain_text(HOSTILE)
    press(page, "Run")
    outcome(page, "Runtime error")
    for part in (".outcome p", ".output", ".cm-editor .line-message"):
        expect(page.locator(part)).to_contain_text(HOSTILE)
    assert page.locator("#planted, img[src=x]").count() == 0
    assert page.evaluate("document.cookie") == ""


def every_page(site):
    """With something on each."""
    staff = site.staff
    terms = {
        "title": "Shown",
        "problems": [{"problem": "softmax"}],
        "due_at": "2199-01-01 00:00",
        "max_attempts": 9,
    }
    staff.call("PUT", "assignments/shown", terms)
    user_id = staff.post("users", {"name": "shown"})["id"]
    pupil = Person(staff.client, staff.post("tokens", {"user_id": user_id})["token"])
    wrong = [
        pupil.submit({"source": WRONG + "#" * n}, mode=mode)["id"]
        for n, mode in enumerate(("sample", "sample", "full"))
    ]
    profile = staff.post("problems/softmax/profiles", {"source": RIGHT}, wait=60)["id"]
    staff.post("assignments/shown/extensions", {"user": "shown", "extra_attempts": 1, "reason": "Ill"})
    upload = {"file": pack("broken", problem().files | {"problem.toml": "format = 1"})}
    draft = staff.request("POST", "problems/broken/drafts", files=upload).json()["id"]
    rejudge = staff.post("problems/softmax/rejudges", assignment="shown")["id"]
    course = (
        "assignments assignments/shown assignments/shown/edit problems problems/softmax people class queue"
    )
    course += f" people/{user_id} gradebook?assignment=shown drafts/{draft} rejudges/{rejudge}"
    course += f" checks gradebook/canvas gradebook/moodle problems/softmax/versions/{problem().version}"
    return [
        *(
            "/",
            "/sign-in",
            site.link("invited"),
            "/account",
            "/nowhere",
            "/submissions",
            f"/submissions/{wrong[-1]}",
        ),
        *(f"/course/{path}" for path in course.split()),
        f"/problems/softmax?submission={wrong[-1]}",
        f"/problems/softmax?submission={profile}&tab=walkthrough",
        "/problems/softmax?tab=history&starter=true",
        "/problems/softmax?tab=drafts",
    ]


def test_every_page_in_light_and_dark_and_at_phone_width(site):
    faults = {}
    with site.window(**site.as_staff) as page:
        for path in every_page(site):
            page.goto(path)
            if page.locator("textarea.code").count():
                expect(page.locator(".cm-content").first).to_be_visible()
            for scheme, viewport in (("light", DESKTOP), ("dark", PHONE)):
                page.emulate_media(color_scheme=scheme)
                page.set_viewport_size(viewport)
                is_too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
                if found := serious_findings(page) + ["too wide"] * is_too_wide:
                    faults[path, scheme] = found
        assert faults == {}
        page.evaluate("main.append(document.createElement('button'))")
        assert serious_findings(page)[0][0] == "button-name"
