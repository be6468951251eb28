"""Debian's Chromium, driven by Playwright."""

import contextlib
import shutil
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

AXE = Path(__file__).parents[2] / "editor/node_modules/axe-core/axe.min.js"
PASSWORD = "a long password"
DESKTOP, PHONE = {"width": 1360, "height": 860}, {"width": 375, "height": 740}
_SECONDS = 90
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"]
# Chromium itself tries to style what is typed over a selection. The editor draws that line again anyway.
_WATCH_POLICY = """addEventListener("securitypolicyviolation", ({ effectiveDirective, sourceFile, blockedURI }) => {
  const isTyping = effectiveDirective === "style-src-attr" && !sourceFile && document.activeElement.isContentEditable;
  if (!isTyping) reportViolation([effectiveDirective, sourceFile, blockedURI]);
}, true)"""


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=1000 * _SECONDS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET) as browser,
    ):
        yield browser


@contextlib.contextmanager
def window(browser, url, **options):
    """Fails at the end if a script threw, the content policy was broken, or anything left the site."""
    faults = []

    with browser.new_context(base_url=url, **{"viewport": DESKTOP, **options}) as context:
        context.set_default_timeout(1000 * _SECONDS)
        context.on("weberror", lambda error: faults.append(error.error))
        context.expose_function("reportViolation", lambda what: faults.append(what))
        context.add_init_script(_WATCH_POLICY)
        context.on(
            "request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url)
        )
        yield context.new_page()
    assert not faults, faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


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
    page.keyboard.insert_text(text)


def serious_findings(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [
        (one["id"], [node["html"][:150] for node in one["nodes"][:3]])
        for one in found
        if one["impact"] in ("serious", "critical")
    ]
