"""A course that is tied to a mock LMS, set up through the pages."""

from sqlalchemy import select

from support.deployment import wait_until
from support.homework import Homework
from support.lms import NUMBERS
from support.site import Page
from warpgrade.store.tables import LmsContext, now


def new_course(server):
    course = server.another(f"term-{next(NUMBERS)}")
    course.instructor, course.ta = (course.user(f"{role}_{course.slug}") for role in ("instructor", "ta"))
    course.homework = Homework(course)
    course.homework.set()
    return course


class Term:
    """A new course, connected to a new mock, which has a link to its one assignment."""

    def __init__(self, server, lms, **choices):
        self.server, self.lms, self.course = server, lms, new_course(server)
        self.homework, self.staff = self.course.homework, self.course.instructor
        lms.register(server.browser("instructor_admin"), **choices)[1].raise_for_status()
        lms.enrol("teacher", "instructor", name="The Teacher")
        self.frame = server.browser()
        self.items = lms.take_picked(self.pick(self.connect(code=self.code()), assignment=self.homework.slug))
        wait_until(self.is_idle, 30)  # or the first reading of the roster would race with the test

    def close(self):
        """So that no errand calls a port that the mock has given up."""
        deployment = self.server.service.deployment
        admin = deployment.credentials.identify(self.server.admin.token, "api")
        (own,) = (one for one in deployment.lms.platforms.all(admin) if one.client_id == self.lms.client_id)
        deployment.lms.platforms.remove(admin, own.id)

    def press(self, path, **fields):
        return self.server.browser(self.staff.name).post(f"{self.course.prefix}/course/lms{path}", **fields)

    def code(self):
        return next(word for word in Page(self.press("/code").text).text.split() if len(word) == 32)

    def connect(self, **fields):
        picker = Page(self.lms.launch(self.frame, "teacher", picks=True).text)
        return self.frame.client.post("/lti/connect", data=picker.form("/lti/connect") | fields)

    def pick(self, picker, **fields):
        return self.frame.client.post("/lti/pick", data=Page(picker.text).form("/lti/pick") | fields)

    def arrive(self, subject, browser=None):
        return self.lms.launch(browser or self.server.browser(), subject, self.homework.slug)

    def person(self, subject, **details):
        """Somebody new to the LMS launches, and then makes a token."""
        browser = self.server.browser()
        self.arrive(self.lms.enrol(subject, **details), browser).raise_for_status()
        deployment = self.server.service.deployment
        account = deployment.accounts.named(login_of(browser))
        person = self.server.as_token(deployment.credentials.grant(account).token).within(self.course.slug)
        person.name = account.name
        return person

    @property
    def status(self):
        (connection,) = self.staff.get("lms/connections")
        return connection

    def sync(self, **fields):
        """Returns once an errand that began after the press has ended."""
        self.press(f"/{self.status['id']}/sync", **fields).raise_for_status()
        wait_until(self.is_idle, 30)
        return self.status

    def is_idle(self):
        with self.course.service.database.reading() as session:
            context = session.scalars(select(LmsContext).filter_by(is_connected=True)).one()
            return not (context.ticket or context.is_changed or context.due_at <= now())

    def roster(self):
        """By full name: the role of each, or None if they are switched off."""
        users = self.staff.get("users", limit=200)
        return {
            one["display_name"]: one["role"] if one["active"] else None
            for one in users
            if one["display_name"]
        }


def login_of(browser):
    return browser.open("/account").text.partition("Signed in as ")[2].split()[0].rstrip(",")
