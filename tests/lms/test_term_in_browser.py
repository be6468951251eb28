"""A term in Chromium with third-party cookies blocked: `warpgrade serve`, real grading, and Open edX's platform code."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from support import browser as browsers
from support import lms as mocks
from support.browser import button, follow, join, press, row, says, serious_findings, write
from support.course import Person
from support.deployment import Deployment, wait_until
from support.homework import in_hours
from support.submissions import RIGHT

pytestmark = [pytest.mark.browser, pytest.mark.slow]

KEEPS_A_COOKIE = "document.cookie = 'probe=1; SameSite=None; Secure', document.cookie.includes('probe')"


@contextlib.contextmanager
def open_edx(tool):
    command = [sys.executable, "-m", "support.open_edx", tool]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "the platform did not start"
            yield url
        finally:
            process.terminate()


def open_course(page, url):
    """Returns the tool's frame, once that is shown to keep no cookie."""
    protocol = page.context.new_cdp_session(page)
    protocol.send("Network.enable")
    protocol.send("Network.setCookieControls", {"enableThirdPartyCookieRestriction": True})
    page.goto(url)
    expect(page.frame_locator("iframe").get_by_role("heading")).to_be_visible()
    assert not page.frames[1].evaluate(KEEPS_A_COOKIE)
    return page.frame_locator("iframe")


def launched(page, lms, name):
    link = open_course(page, f"{lms}/?as={name}").get_by_role("link", name="Open in a new tab")
    with page.context.expect_page() as opened:
        link.click()
    expect(opened.value.get_by_title("Your account")).to_be_visible()
    return opened.value


def register_by_hand(page, lms):
    page.goto("/courses")
    follow(page, "LMS platforms")
    addresses = {"Authorisation address": "authorise", "Key set address": "keys", "Token address": "token"}
    typed = {"Name": "Open edX", "Issuer": lms, "Client id": "edx", "Deployment ids": "1"}
    for label, text in (typed | {label: f"{lms}/{path}" for label, path in addresses.items()}).items():
        page.get_by_role("textbox", name=re.compile(f"^{label}")).fill(text)
    press(page, "Register")
    says(page, "Open edX is registered.")
    assert serious_findings(page) == []


def register_by_address(page, lms, site):
    """Open edX cannot, so its page only frames the mock's registration."""
    page.get_by_label("Its name").fill("Moodle")
    press(page, "Make an address")
    address = page.get_by_text("/lti/register/").inner_text()
    with mocks.running("moodle", site) as moodle:
        page.goto(f"{lms}/blank")
        heard = page.evaluate(
            """(src) => new Promise((resolve) => {
              addEventListener("message", ({ data }) => resolve(data));
              document.body.append(Object.assign(document.createElement("iframe"), { src }));
            })""",
            f"{address}?openid_configuration={moodle.url}/configuration&registration_token=once",
        )
    assert heard == {"subject": "org.imsglobal.lti.close"}


def link_assignment(page, lms):
    page.goto("/course/lms")
    press(page, "Make a code")
    code = page.locator(".secret").inner_text()
    frame = open_course(page, f"{lms}/?as=ines&picks=yes")
    frame.get_by_label("Connection code").fill(code)
    button(frame, "Connect").click()
    frame.get_by_label("Homework 1").check()
    assert serious_findings(page.frames[1]) == []
    button(frame, "Add").click()
    expect(frame.get_by_text("Linked: Homework 1")).to_be_visible()


def test_a_term(tmp_path):
    with contextlib.ExitStack() as stack:
        deployment = stack.enter_context(Deployment({"data": tmp_path / "data"}, tmp_path))
        printed = deployment.start("serve", real=True).printed
        site, staff = deployment.url.rstrip("/"), Person(deployment.client, re.search(r"wg_\S+", printed)[0])
        lms = stack.enter_context(open_edx(site))
        chromium = stack.enter_context(browsers.chromium())
        admin, teacher, assistant, student = (
            stack.enter_context(browsers.window(chromium, site)) for _ in range(4)
        )
        terms = {"title": "Homework 1", "problems": [{"problem": "softmax"}], "due_at": in_hours(1)}
        staff.call("PUT", "assignments/one", terms)

        def gradebook():
            return httpx.get(f"{lms}/gradebook", trust_env=False, verify=False).json()

        join(admin, re.search(r"http\S+/join/\S+", printed)[0])
        register_by_hand(admin, lms)
        register_by_address(admin, lms, site)
        link_assignment(admin, lms)

        teacher = launched(teacher, lms, "ines")
        expect(teacher).to_have_url(f"{site}/course/assignments/one")
        roster = wait_until(lambda: len(users := staff.get("users")) == 4 and users)
        assert (roster[0]["name"], [one["role"] for one in roster]) == (
            "first-instructor",
            ["instructor", "ta", "student", "student"],
        )

        student = launched(student, lms, "sam")
        expect(student).to_have_url(f"{site}/problems/softmax?assignment=one")
        write(student, RIGHT)
        press(student, "Submit")
        says(student, "Accepted")
        assert wait_until(gradebook) == {"sam": [10, 10]}

        assistant = launched(assistant, lms, "tariq")
        form = assistant.locator('form[action$="/overrides"]')
        for label, text in (("Student", roster[2]["name"]), ("Score", "7.5"), ("Reason", "Agreed")):
            form.get_by_label(re.compile(f"^{label}")).fill(text)
        form.get_by_role("button").click()
        press(assistant, "Go ahead")
        wait_until(lambda: gradebook() == {"sam": [7.5, 10]})
        follow(assistant, "LMS")
        expect(row(assistant, "Homework 1").get_by_role("cell")).to_have_text(
            ["Homework 1", "1", "0", "0", ""]
        )
        assert serious_findings(assistant) == []
