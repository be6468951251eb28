"""Debian's Chromium, driven by Playwright."""

import contextlib
import csv
import shutil
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

AXE = Path(__file__).parents[2] / "editor/node_modules/axe-core/axe.min.js"
PASSWORD = "a long password"
DESKTOP, PHONE = {"width": 1360, "height": 860}, {"width": 375, "height": 740}
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"]
_LOOPBACK = ("http://127.0.0.1:", "http://127.0.0.2:")  # to a browser, the second is another site
# Chromium itself tries to style what is typed over a selection. The editor draws that line again anyway.
# The violation is reported later, when the focus may have moved on.
_WATCH_POLICY = """let hasTyped = false;
addEventListener("beforeinput", ({ target }) => (hasTyped ||= target.isContentEditable), true);
addEventListener("securitypolicyviolation", ({ effectiveDirective, sourceFile, blockedURI }) => {
  const isTyping = effectiveDirective === "style-src-attr" && !sourceFile && hasTyped;
  if (!isTyping) reportViolation([effectiveDirective, sourceFile, blockedURI]);
}, true)"""
_SEND_UNSEEN = """async (button) => {
  const body = new FormData(button.form, button);
  await fetch(button.form.action, { method: "POST", body, headers: { Accept: "text/html" }, redirect: "manual" });
}"""


@contextlib.contextmanager
def chromium(seconds=90):
    expect.set_options(timeout=1000 * seconds)
    # The headless shell takes less than half of the whole browser's time.
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_QUIET) as browser,
    ):
        browser.seconds = seconds
        yield browser


@contextlib.contextmanager
def window(browser, url, **options):
    """Fails at the end if a script threw, the content policy was broken, or anything left the site."""
    faults = []

    with browser.new_context(base_url=url, **{"viewport": DESKTOP, **options}) as context:
        context.set_default_timeout(1000 * browser.seconds)
        context.on("weberror", lambda error: faults.append(error.error))
        context.expose_function("reportViolation", lambda what: faults.append(what))
        context.add_init_script(_WATCH_POLICY)
        context.on("request", lambda sent: sent.url.startswith(_LOOPBACK) or faults.append(sent.url))
        yield context.new_page()
    assert not faults, faults


def sign_in_as(page, course, name):
    secret = course.service.deployment.credentials.open_session(course.service.users.named(name).account)
    page.context.add_cookies([{"name": "warpgrade_session", "value": secret, "url": course.url}])


def another_tab(page, path=None):
    tab = page.context.new_page()
    tab.goto(path or page.url)
    return tab


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    button(page, name).click()


def press_twice(page, name):
    """The first request reaches the server, and its answer is abandoned for the second's, as in a slow double click."""
    button(page, name).evaluate(_SEND_UNSEEN)
    press(page, name)


def says(page, text, where="main"):
    expect(page.locator(where)).to_contain_text(text)


def never_says(page, text, where="main"):
    expect(page.locator(where)).not_to_contain_text(text)


def row(page, text, table=None):
    return (
        (page.get_by_role("region", name=table) if table else page).get_by_role("row").filter(has_text=text)
    )


def upload(page, label, name, data):
    data = data.encode() if isinstance(data, str) else data
    page.get_by_label(label).set_input_files({"name": name, "mimeType": "text/plain", "buffer": data})


def downloaded_rows(page, act):
    with page.expect_download() as download:
        act()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def join(page, link):
    page.goto(link)
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("Repeat it").fill(PASSWORD)
    press(page, "Start")
    expect(page.get_by_role("heading", name="Problems", exact=True)).to_be_visible()


def write(page, text, label="Your code"):
    page.locator(f'.cm-content[aria-label="{label}"]').click()
    page.keyboard.press("Control+a")
    # To insert nothing is no edit: Chromium may then drop the selection, and leave the text.
    page.keyboard.insert_text(text) if text else page.keyboard.press("Delete")


def serious_findings(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [
        (one["id"], [node["html"][:150] for node in one["nodes"][:3]])
        for one in found
        if one["impact"] in ("serious", "critical")
    ]
