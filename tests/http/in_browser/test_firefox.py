"""The student's path in Firefox, with real grading. Playwright drives only its own build of it, so Selenium does."""

import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from support.browser import PASSWORD
from support.course import in_process
from support.homework import in_hours
from support.submissions import edit
from warpgrade import Grader

pytestmark = [pytest.mark.firefox, pytest.mark.slow]

WRONG = edit('-float("inf")', "0.0")
# Whatever Firefox would send anywhere else goes to a closed port. Loopback is never proxied.
_OFFLINE = {"network.proxy.type": 1, "network.proxy.socks": "127.0.0.1", "network.proxy.socks_port": 1}


class Window:
    def __init__(self, driver):
        self.driver = driver
        self.until = WebDriverWait(driver, 90, 0.1, [StaleElementReferenceException]).until

    def find(self, selector, text=""):
        return self.until(
            lambda driver: next(
                (one for one in driver.find_elements(By.CSS_SELECTOR, selector) if text in one.text), None
            ),
            f"{selector} never held {text!r}",
        )

    def click(self, selector, text=""):
        self.until(lambda _: self.find(selector, text).click() or True)

    def keys(self, *keys, holding=()):
        actions = ActionChains(self.driver)
        for key in holding:
            actions.key_down(key)
        actions.send_keys(*keys)
        for key in holding:
            actions.key_up(key)
        actions.perform()

    def has_code(self, text):
        self.until(lambda _: self.find("textarea[name=source]").get_property("value") == text)


@pytest.fixture
def window(monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    for argument in ("-headless", "--width=1360", "--height=950"):
        options.add_argument(argument)
    for name, value in _OFFLINE.items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as driver:
        yield Window(driver)


def test_a_student_joins_fails_mends_the_line_and_passes(window, tmp_path):
    with in_process(Grader, data=tmp_path / "data") as course:
        staff, driver = course.user("instructor"), window.driver
        terms = {
            "title": "Lab",
            "problems": [{"problem": "softmax"}],
            "due_at": in_hours(1),
            "max_attempts": 5,
        }
        staff.call("PUT", "assignments/lab", terms)
        driver.get(staff.post(f"users/{staff.post('users', {'name': 'pupil'})['id']}/link")["url"])
        window.click("[name=password]")
        window.keys(PASSWORD, Keys.TAB, PASSWORD, Keys.ENTER)
        window.click(".problems a", "Softmax")
        window.find(".prose math")
        window.find(".cm-content")

        (file := tmp_path / "mine.py").write_text(WRONG)
        window.find("[type=file]").send_keys(str(file))
        window.has_code(WRONG)
        ActionChains(driver).double_click(window.find("button", "Submit")).perform()
        window.find(".outcome", "Wrong answer")
        window.find(".outcome", "makes the result right")  # the search replaces the result
        window.find(".cm-editor .line-message", "padding lanes")
        window.find("#standing", "4 attempts left")

        window.click(".at-line a")
        window.keys(Keys.END, "#", *[Keys.BACKSPACE] * 5, '-float("inf"))')
        window.has_code(mended := WRONG.replace("other=0.0", 'other=-float("inf")'))
        driver.refresh()
        window.has_code(mended)
        window.click(".cm-content")
        window.keys(Keys.ENTER, holding=[Keys.CONTROL])
        window.find(".outcome", "The example passed")
        window.find("#last-submit", "Wrong answer")
        window.keys(Keys.ENTER, holding=[Keys.CONTROL, Keys.SHIFT])
        window.find(".outcome", "Counts for Lab: 10")
        window.find("#standing", "10 / 10 points")

        window.click("#reset")
        window.click("#message button", "Undo")
        window.has_code(mended)
        window.click("#tab-history")
        window.click(".pane tbody a")
        window.find("del", "other=0.0")
        driver.back()
        window.has_code(mended)
        assert [one["mode"] for one in staff.get("submissions")] == ["full", "sample", "full"]
