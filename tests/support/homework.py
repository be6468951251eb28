"""An assignment for one test alone, in a course with staff."""

import contextlib
import itertools
from datetime import UTC, datetime, timedelta

from support.course import in_process
from support.deployment import script
from support.submissions import problem
from warpgrade.problems.folder import Problem
from warpgrade.store.problems import publish

NUMBERS = itertools.count()
WRONG = script(verdict="wrong_answer")
RUBRIC = [{"title": "Clarity", "points": 4}, {"title": "Analysis", "points": 6}]
PDF = b"%PDF-1.7\n1 0 obj <</Type /Catalog>> endobj\ntrailer <</Root 1 0 R>>\n%%EOF\n"


@contextlib.contextmanager
def staffed_course(*arguments, **settings):
    """As `in_process`, with an `instructor` and a `ta`."""
    with in_process(*arguments, **settings) as course:
        course.instructor, course.ta = course.user("instructor"), course.user("ta")
        yield course


def in_hours(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).isoformat()


class Homework:
    """A private problem, an assignment of the same name, and a student, all new."""

    def __init__(self, course):
        self.course, self.slug = course, f"own-{next(NUMBERS)}"
        self.student, self.path = course.user(f"student_{self.slug}"), f"assignments/{self.slug}"
        self.publish()

    def publish(self, **files):
        with self.course.service.database.writing() as session:
            publish(session, Problem.from_files(self.slug, problem().files | files))

    def set(self, name=None, speed_points=0, **terms):
        items = [{"problem": self.slug, "points": 10, "speed_points": speed_points}]
        terms = {"title": self.slug, "problems": items, "due_at": in_hours(1), **terms}
        return self.course.instructor.call("PUT", f"assignments/{name or self.slug}", terms)

    def submit(self, body, **params):
        return self.student.submit(body, self.slug, **params)

    def refusal(self, **params):
        return self.student.refused("POST", f"problems/{self.slug}/submissions", script(), **params)

    def mark(self, *names):
        (mark,) = self.student.get(self.path)["mine"]["marks"]
        return tuple(mark[name] for name in names)

    def adjust(self, kind, **details):
        return self.course.ta.post(
            f"{self.path}/{kind}", {"user": self.student.name, "reason": "Agreed", **details}
        )

    def hand_in(self, data, name="write-up.md"):
        answer = self.student.request("POST", f"{self.path}/write-ups", files={"file": (name, data)})
        assert answer.is_success, answer.text
        return answer.json()

    @property
    def sheet(self):
        return f"{self.path}/sheets/{self.course.service.users.named(self.student.name).id}"

    def revision(self):
        return self.course.ta.get(self.sheet)["revision"]

    def give(self, scores, by=None, **more):
        asked = {"scores": scores, **more}
        return (by or self.course.ta).call("PATCH", self.sheet, asked, revision=self.revision())

    def release(self):
        self.course.instructor.post(f"{self.path}/marks-release")

    def has_answers(self):
        is_shown = self.student.request("GET", f"problems/{self.slug}/answers").is_success
        assert self.student.get(f"problems/{self.slug}")["has_answers"] == is_shown
        return is_shown

    def switch(self, **switches):
        self.course.instructor.call("PATCH", f"problems/{self.slug}", switches)

    def log(self):
        return self.course.ta.get(f"{self.path}/adjustments")
