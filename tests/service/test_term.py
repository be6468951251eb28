"""A whole term, through the real commands, the real service and the real grader. Only the intake's clock is set."""

import csv
import io
import re
from datetime import datetime

import pytest

from support.course import in_process
from support.submissions import edit
from support.terminal import Terminal
from warpgrade import Grader

CANVAS_EXPORT = """\ufeffStudent;ID;SIS User ID;SIS Login ID;Section;Quiz (71);Current Score
;;;;;Manual Posting;
    Points Possible;;;;;5,00;(read only)
1, Étudiant;101;0001;student_1;Lab A;4,50;90
2, Student;102;0002;student_2;Lab A;;
3, Student;103;0003;student_3;Lab A;;
4, Student;104;0004;student_4;Lab B;;
5, Student;105;0005;student_5;Lab B;;
=6+6;106;0006;student_6;Lab B;;
Student, Test;999;;0123456789abcdef0123456789abcdef01234567;Lab A;;
"""
WORKSHEET = """Identifier,Full name,Grade,Maximum Grade,Last modified (grade),Feedback comments
Participant 15,Student 5,,50.00,-,
Participant 11,Étudiant 1,,50.00,-,
Participant 12,Student 2,,50.00,-,
Participant 13,Student 3,,50.00,-,
Participant 14,Student 4,,50.00,-,
Participant 17,Student 7,,50.00,-,
"""
PASSWORD = "a long enough password\n"


def rows_of(text):
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff"))))


@pytest.mark.slow
def test_a_term(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def submit(student, file, at, status=0):
        """`at` is a day and time of March 2025, in Berlin."""
        moment = datetime.fromisoformat(f"2025-03-{at}+01:00")
        monkeypatch.setattr("warpgrade.service.submissions.intake.now", lambda: moment)
        return students[student]("submit", file, "--problem", "error", status=status)

    def scores():
        rows = instructor("gradebook", "show", "--json").json
        return [row["assignments"]["lab-1"]["score"] for row in rows]

    with in_process(Grader, data=tmp_path / "data", slots=1) as course:
        staff, instructor = course.user("instructor"), Terminal(tmp_path / "instructor")
        instructor("login", course.url, "--token", staff.token)

        # The class joins.
        (tmp_path / "canvas.csv").write_text(CANVAS_EXPORT)
        assert instructor("roster", "import", "canvas.csv").out == "6 added, 0 updated, 0 unchanged.\n"
        students = {}
        for name, _, link, _ in rows_of(instructor("roster", "invite").out)[1:]:
            students[int(name[-1])] = terminal = Terminal(tmp_path / name)
            assert f"as {name} (student)" in terminal("login", link, typing=2 * PASSWORD).out

        # The instructor's own problem has no long vector, so a grid of three programs passes.
        instructor("problem", "new", "error")
        spec = tmp_path / "error/problem.toml"
        corrected = spec.read_text()
        spec.write_text(corrected.replace("[5000, 100_000]", "2500").replace("100_000", "2900"))
        assert "Published error" in instructor("problem", "push", "error").out
        right, wrong = (
            next(tmp_path.glob(f"error/solutions/{kind}*/*.py")) for kind in ("accepted", "wrong")
        )
        (tmp_path / "three.py").write_text(edit("triton.cdiv(length, 1024)", "3", source=right.read_text()))
        (tmp_path / "typo.py").write_text(edit("def solve", "deff solve", source=right.read_text()))
        assert "no such problem" in submit(1, right, "01 09:00", status=2).err

        terms = "--problem error=20 --time-zone Europe/Berlin --grace-minutes 15 --credit groups"
        terms += " --late-days 2 --late-percent-per-day 10 --max-attempts 2"
        instructor(
            "assignment", "set", "lab-1", "--title", "Lab 1", "--due", "2025-03-10 23:59", *terms.split()
        )

        # On time. A file that does not compile costs no attempt.
        assert "0 of 20, 2 attempts left" in submit(1, "typo.py", "09 10:00", status=1).err
        assert "stores the difference" in submit(1, wrong, "09 11:00", status=1).out
        assert "20 of 20, 0 attempts left" in submit(1, right, "09 12:00").err
        assert "used all 2 attempts" in submit(1, right, "09 13:00", status=2).err
        submit(5, "three.py", "10 23:00")
        lucky = re.search(r"Stored as (\w+), for lab-1", submit(2, "three.py", "11 00:14").err)[1]

        # Late, with an extension, and too late.
        assert "16 of 20, 2 days late" in submit(3, right, "12 00:15").err
        instructor(
            "assignment", "extend", "lab-1", "student_4", "--due", "2025-03-20 12:00", "--reason", "Ill"
        )
        assert (
            "closed on Thu 13 Mar 2025, 00:14 (Europe/Berlin)" in submit(6, right, "14 09:00", status=2).err
        )
        submit(4, right, "20 11:00")
        instructor(
            "assignment", "override", "lab-1", "student_5", "error", "14.5", "--reason", "Shown in the lab"
        )
        assert scores() == [20, 20, 16, 20, 14.5, None]

        # The corrected problem changes no mark until its rejudge is applied.
        spec.write_text(corrected)
        instructor("problem", "push", "error")
        preview = instructor("rejudge", "preview", "error", "--json").json
        assert [
            (change["user"], change["verdict_before"], change["verdict_after"], change["share_after"])
            for change in preview["changes"]
        ] == [(name, "accepted", "wrong_answer", 0.25) for name in ("student_5", "student_2")]
        assert scores() == [20, 20, 16, 20, 14.5, None]
        assert instructor("rejudge", "apply", preview["id"]).out == "Applied: 2 of 7 changed.\n"
        assert scores() == [20, 5, 16, 20, 14.5, None]
        before, after = (grade["report"] for grade in staff.get(f"submissions/{lucky}/grades"))
        assert (before["verdict"], after["verdict"]) == ("accepted", "wrong_answer")
        assert (before["seed"], after["problem_version"]) == (after["seed"], preview["version"])
        assert before["problem_version"] != after["problem_version"]
        assert "grid is too small" in students[2]("status", lucky, status=1).out

        feedback = [
            "error: accepted",
            "error: wrong answer",
            "error: accepted, 2 days late",
            "error: accepted",
            "error: set by staff (Shown in the lab)",
        ]
        assert rows_of(instructor("gradebook", "export").out) == [
            ["login", "name", "email", "section", "student id", "Lab 1", "total", "Lab 1: feedback"],
            ["student_1", "1, Étudiant", "", "Lab A", "0001", "20", "20", feedback[0]],
            ["student_2", "2, Student", "", "Lab A", "0002", "5", "5", feedback[1]],
            ["student_3", "3, Student", "", "Lab A", "0003", "16", "16", feedback[2]],
            ["student_4", "4, Student", "", "Lab B", "0004", "20", "20", feedback[3]],
            ["student_5", "5, Student", "", "Lab B", "0005", "14.5", "14.5", feedback[4]],
            ["student_6", "'=6+6", "", "Lab B", "0006", "", "", "error: nothing submitted"],
        ]
        instructor("gradebook", "export", "--format", "canvas", "--out", "for-canvas.csv")
        assert rows_of((tmp_path / "for-canvas.csv").read_text()) == [
            ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Lab 1"],
            ["    Points Possible", "", "", "", "", "20"],
            ["1, Étudiant", "101", "0001", "student_1", "Lab A", "20"],
            ["2, Student", "102", "0002", "student_2", "Lab A", "5"],
            ["3, Student", "103", "0003", "student_3", "Lab A", "16"],
            ["4, Student", "104", "0004", "student_4", "Lab B", "20"],
            ["5, Student", "105", "0005", "student_5", "Lab B", "14.5"],
        ]
        (tmp_path / "moodle.csv").write_text(WORKSHEET)
        flags = ("--format", "moodle", "--assignment", "lab-1", "--worksheet", "moodle.csv")
        filled = instructor("gradebook", "export", *flags)
        assert rows_of(filled.out)[1:] == [
            ["Participant 15", "Student 5", "36.25", "50.00", "-", feedback[4]],
            ["Participant 11", "Étudiant 1", "50", "50.00", "-", feedback[0]],
            ["Participant 12", "Student 2", "12.5", "50.00", "-", feedback[1]],
            ["Participant 13", "Student 3", "40", "50.00", "-", feedback[2]],
            ["Participant 14", "Student 4", "50", "50.00", "-", feedback[3]],
            ["Participant 17", "Student 7", "", "50.00", "-", ""],
        ]
        assert "No student fits Row 7: Participant 17" in filled.err
