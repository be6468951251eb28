"""A rubric is set, write-ups come in, and two TAs mark them from the keyboard."""

import pytest
from playwright.sync_api import expect

from support.browser import follow, never_says, press, row, says, serious_findings, upload
from support.deployment import script
from support.homework import PDF
from support.several_files import in_two_files

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def keys(page, *pressed):
    for one in pressed:
        page.keyboard.press(one) if one in ("Tab", "Enter", "Control+Enter") else page.keyboard.type(one)


def test_two_markers_go_through_a_class_from_the_keyboard(course, homework, visit):
    homework.set()
    instructor = visit("instructor", f"/course/{homework.path}/edit")
    instructor.get_by_label("Students hand in a write-up").check()
    press(instructor, "Add a row")
    keys(instructor, "Analysis", "Tab", "6", "Tab", "Why it is as fast as it is.")
    instructor.get_by_label("Criterion 1", exact=True).fill("Clarity")
    keys(instructor, "Tab", "4", "Enter")
    follow(instructor, "Marking")

    homework.submit({"files": in_two_files()})
    student = visit(homework.student.name, "/")
    follow(student, "Write-up and feedback")
    upload(student, "File", "report.md", "# Tiles\n\nEach program reads $n$ values.")
    press(student, "Hand it in")
    says(student, "Each program reads", ".handed-in")
    second, third = (course.user(f"student_z{at}") for at in (2, 3))
    second.request("POST", f"{homework.path}/write-ups", files={"file": ("a.pdf", PDF)})
    third.submit(script(), homework.slug)

    ta = visit("ta", f"/course/{homework.path}/marking")
    expect(ta.get_by_role("button", name="Mark the next")).to_be_focused()
    keys(ta, "Enter")
    expect(ta.get_by_label("Clarity")).to_be_focused()
    instructor.reload()
    press(instructor, "Mark the next")
    says(instructor, second.name, "h1")
    expect(instructor.get_by_label("Clarity")).to_be_focused()
    with instructor.expect_download() as download:
        keys(instructor, "w")
    assert download.value.path().read_bytes() == PDF

    keys(ta, "3", "j" * (in_two_files()["kernels.py"].count("\n") + 3), "kc", "Unusd?", "Control+Enter")
    says(ta, "from kernels import add_kernel\nta: Unusd?", "[data-path='main.py']")
    press(ta, "Reword the comment on line 2")
    ta.get_by_label("Comment", exact=True).fill("Import only what you use.")
    keys(ta, "Control+Enter")
    never_says(ta, "Unusd")
    assert serious_findings(ta) == []
    homework.give({"clarity": 1}, by=course.instructor)
    keys(ta, "m", "Tab", "5,5", "Tab", "Well argued.", "Control+Enter")
    says(ta, "instructor marked this after you opened it")
    expect(ta.get_by_label("Clarity")).to_be_focused()
    keys(ta, "Enter")
    says(ta, third.name, "h1")
    says(ta, "is saved with 8.5 of 10 points")
    expect(ta.get_by_label("Clarity")).to_be_focused()
    keys(ta, "s")
    says(ta, "No other work waits")
    expect(row(ta, homework.student.name)).to_contain_text("8.5")

    student.reload()
    never_says(student, "Well argued.")
    instructor.goto(ta.url)
    press(instructor, "Release the marks")
    says(instructor, "2 students is still to be marked")
    press(instructor, "Go ahead")
    says(instructor, "are released")
    student.reload()
    says(student, "8.5 / 20", ".score")
    says(student, "Well argued.")
    assert serious_findings(student) == []
    follow(student, f"{homework.slug}, main.py, line 2")
    says(student, "ta: Import only what you use.", ".line:target + .comment")
