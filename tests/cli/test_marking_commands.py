"""An assignment is marked by hand from the command line."""

from support.deployment import script
from support.homework import PDF, Homework, staffed_course
from support.terminal import Terminal


def test_a_write_up_is_handed_in_marked_and_released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with staffed_course(data=tmp_path / "data") as course:
        (homework := Homework(course)).set()
        slug, name, sent = homework.slug, homework.student.name, homework.submit(script())["id"]
        instructor, ta, student = (
            Terminal(tmp_path, WARPGRADE_SERVER=course.url, WARPGRADE_TOKEN=one.token)
            for one in (course.instructor, course.ta, homework.student)
        )
        rubric = ("--criterion", "Clear code=4: Names say what, e.g. x=1", "--criterion", "Analysis=6")
        assert "for 20 points" in instructor("assignment", "set", slug, *rubric, "--write-up").out
        instructor("assignment", "set", slug, "--criterion", "clear code=5", *rubric[2:])
        first = course.ta.get(homework.path)["terms"]["rubric"][0]
        assert list(first.values()) == ["clear code", 5, "Names say what, e.g. x=1", "clear-code"]
        assert "TITLE=POINTS" in instructor("assignment", "set", slug, "--criterion", "Style", status=2).err

        assert "no write-up" in student("status").out
        (tmp_path / "report.pdf").write_bytes(PDF)
        assert "report.pdf, handed in" in student("hand-in", slug, "report.pdf").out
        assert f"{name}: unmarked" in ta("marking", "next", slug).out
        assert "No work waits" in instructor("marking", "next", slug).out
        ta("marking", "write-up", slug, name)
        assert (tmp_path / f"{slug}-student-{slug}.pdf").read_bytes() == PDF

        ta("marking", "set", slug, name, "Clear code=3", "analysis=2", "--feedback", "Say why.")
        assert "--replace" in instructor("marking", "set", slug, name, "analysis=5", status=2).err
        assert "clear-code, analysis" in ta("marking", "set", slug, name, "style=5", status=2).err
        instructor("marking", "set", slug, name, "analysis=5", "--replace")
        for text in ("A slip.", "Mask this."):
            ta("marking", "comment", sent, "1", text)
        ta(
            "marking",
            "uncomment",
            sent,
            ta("marking", "show", slug, name, "--json").json["comments"][0]["id"],
        )
        assert ta("marking", "list", slug).out.split()[-4:] == [name, "marked", "8", "11"]
        assert "may still change: 1" in ta("gradebook", "show").err
        assert "Say why" not in student("feedback", slug).out

        instructor("marking", "release", slug)
        told = " ".join(student("feedback", slug).out.split())
        assert all(one in told for one in ("total 18 21", "Say why.", "Mask this.")) and "slip" not in told
        instructor("marking", "release", slug, "--undo")
        instructor("assignment", "set", slug, "--criterion", "none", "--no-write-up")
        assert student("feedback", slug, "--json").json["progress"]["by_hand"] is None
