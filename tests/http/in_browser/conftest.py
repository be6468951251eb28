import contextlib

import pytest

from support import browser
from support.homework import Homework, staffed_course
from support.stand_in import StandIn


@pytest.fixture(scope="module")
def make_grader():
    return StandIn


@pytest.fixture(scope="module")
def course(tmp_path_factory, make_grader):
    with staffed_course(make_grader, data=tmp_path_factory.mktemp("course")) as course:
        course.user("instructor_second")
        with browser.chromium(seconds=20 if make_grader is StandIn else 90) as course.chromium:
            yield course


@pytest.fixture
def homework(course):
    return Homework(course)


@pytest.fixture
def visit(course):
    """Opens a page as a user, in a browser of its own."""
    with contextlib.ExitStack() as stack:

        def open_page(name, path, **options):
            page = stack.enter_context(browser.window(course.chromium, course.url, **options))
            browser.sign_in_as(page, course, name)
            page.goto(path)
            return page

        yield open_page


@pytest.fixture
def holding(course):
    """While it is entered, the stand-in grader finishes nothing."""

    @contextlib.contextmanager
    def hold():
        (path := course.service.settings.data / "hold").touch()
        try:
            yield
        finally:
            path.unlink()

    return hold
