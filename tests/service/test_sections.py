"""Sections with due times of their own."""

import pytest

from support.deployment import script
from support.homework import Homework, in_hours, staffed_course
from support.site import Page, browsers
from warpgrade.service.course.sections import is_in, section_names


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    with (
        staffed_course(data=tmp_path_factory.mktemp("sections")) as course,
        browsers(course) as course.browser,
    ):
        yield course


def move(homework, section, **params):
    path = f"users/{homework.student.get('me')['id']}"
    return homework.course.instructor.request("PATCH", path, json={"section": section}, params=params)


@pytest.mark.parametrize(
    ("section", "sections", "expected"),
    [
        ("Lab 1", "lab  1", True),
        ("Lab 1", "Lab 10", False),
        ("Lab 1", "Lecture and Lab 1", True),
        ("Lab 1", "A, Lab 1, and B", True),
        ("Research and Design", "Lab 1 and Research and Design", True),
        ("Lab", "Lab 1", False),
        ("Lab 1", None, False),
    ],
)
def test_a_roster_lists_a_students_sections_in_one_text(section, sections, expected):
    assert is_in(section, sections) is expected


def test_a_section_is_due_earlier_or_later_and_the_answers_wait_for_the_last(course):
    homework = Homework(course)
    homework.set(
        due_at=in_hours(-1), section_due_at={"Early": in_hours(-30), "Late": in_hours(1)}, late_days=0
    )
    assert "closed" in homework.refusal()
    assert not homework.student.get(f"problems/{homework.slug}")["has_answers"]
    move(homework, "Early and Late")
    homework.submit(script())
    assert homework.mark("score", "days_late") == (10, 0)
    assert "for your section" in course.browser(homework.student.name).open("/").text

    asked = move(homework, "Early", confirmed="").json()
    assert (asked["detail"], asked["lowered"][0]["before"]) == ("This lowers 1 mark.", 10)
    homework.set(section_due_at={"Early": in_hours(-30)}, late_days=2, late_percent_per_day=10)
    roster = {"file": f"login,section\n{homework.student.name},Early"}
    assert course.instructor.request("POST", "roster", files=roster).is_success
    assert homework.mark("score", "days_late") == (8, 2)

    extension = {"user": homework.student.name, "reason": "Ill", "due_at": in_hours(-10)}
    course.ta.post(f"{homework.path}/extensions", extension)
    assert homework.mark("score", "days_late") == (9, 1)


def test_an_import_says_whose_marks_a_new_section_lowers(course):
    homework = Homework(course)
    homework.set(section_due_at={"Over": in_hours(-1)})
    homework.submit(script())
    roster = {"file": f"login,section\n{homework.student.name},Over"}
    (warning,) = course.instructor.request("POST", "roster", files=roster).json()["warnings"]
    assert f"lowers the marks of {homework.student.name}" in warning


def test_an_import_asks_before_a_mark_falls(course):
    (homework := Homework(course)).set(section_due_at={"Past": in_hours(-1)})
    homework.submit(script())
    roster = {"file": ("roster.csv", f"login,section\n{homework.student.name},Past".encode())}
    asked = course.instructor.request("POST", "roster", files=roster, params={"confirmed": ""}).json()
    assert (asked["status"], asked["lowered"][0]["before"]) == (409, 10)
    browser = course.browser("instructor")
    question = Page(browser.post("/course/roster", files=roster).text)
    assert "choose the file again" in question.text and homework.mark("score") == (10,)
    assert (
        "1 updated"
        in browser.post("/course/roster", files=roster, confirmed=question.value("confirmed")).text
    )
    assert homework.mark("score") != (10,)


def test_a_section_is_listed_once_however_it_is_spelt():
    assert section_names(["lab 2", "Lab 10, Lab 2", "Lab  2"]) == ["Lab 2", "Lab 10"]


def test_a_misspelt_section_and_a_time_before_the_opening_are_named(course):
    homework = Homework(course)
    move(homework, "Lab 7")
    terms = homework.set()["terms"] | {"section_due_at": {"Lab7": in_hours(2)}}
    refusal = course.instructor.refused("PUT", homework.path, terms, confirmed="")
    assert "No student is in the section Lab7" in refusal and "Lab 7" in refusal
    early = terms | {"opens_at": in_hours(-1), "section_due_at": {"Lab 7": in_hours(-2)}}
    assert "every section" in course.instructor.refused("PUT", homework.path, early)


def test_the_form_sets_keeps_and_clears_a_sections_time(course):
    homework, browser = Homework(course), course.browser("instructor")
    move(homework, "Form's")
    homework.set(time_zone="Asia/Tokyo")

    def saved(**typed):
        fields = browser.open(page := f"/course/{homework.path}/edit").form(page)
        own = f"due_in_{fields['section'].index(name)}"
        browser.client.post(
            page, data=fields | ({own: typed["due"]} if "due" in typed else {})
        ).raise_for_status()
        return course.instructor.get(homework.path)["terms"].get("section_due_at")

    name = "Form's"
    assert saved(due="2199-01-01T09:00") == saved() == {name: "2199-01-01T00:00:00Z"}
    assert saved(due="") is None
