"""Marking by hand: the rubric, write-ups, comments, turns and the release."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import update

from support.deployment import script
from support.homework import PDF, RUBRIC, Homework, in_hours, staffed_course
from support.several_files import in_two_files
from support.site import HOSTILE, Page, browsers
from warpgrade.errors import UsageError
from warpgrade.http.pages.prose import students_html
from warpgrade.service.course.terms import Terms
from warpgrade.service.marking.write_ups import kind_of
from warpgrade.store.tables import MarkingTurn, now

FULL = {"clarity": 3, "analysis": 5.5}
LATE = {"late_days": 3, "late_percent_per_day": 10}


@pytest.fixture(scope="module")
def course(new_storage):
    with staffed_course(**new_storage()) as course, browsers(course) as course.browser:
        course.other_ta = course.user("ta_other")
        yield course


@pytest.fixture
def homework(course):
    (homework := Homework(course)).set(rubric=RUBRIC, write_up=True)
    return homework


def total(homework):
    """It is the same for the student, in the gradebook, and in each export."""
    staff, name = homework.course.ta, homework.student.name
    (row,) = (
        one for one in staff.get("gradebook", assignment=homework.slug, search=name) if one["user"] == name
    )
    score = row["assignments"][homework.slug]["score"]
    assert homework.student.get(homework.path)["mine"]["score"] == score
    assert exported(homework)[homework.slug] == ("" if score is None else f"{score:g}")
    return score


def exported(homework):
    text = homework.course.ta.get("gradebook/export", assignment=homework.slug).decode("utf-8-sig")
    return next(one for one in csv.DictReader(text.splitlines(True)) if one["login"] == homework.student.name)


def unsettled(homework):
    answer = homework.course.ta.request("GET", "gradebook/export", params={"assignment": homework.slug})
    return int(answer.headers["Unsettled-Marks"])


def state(homework):
    return homework.course.ta.get(homework.sheet)["progress"]["by_hand"]["state"]


def all_that_the_student_gets(homework, sent):
    student, browser = homework.student, homework.course.browser(homework.student.name)
    paths = [
        "assignments",
        f"{homework.path}/feedback",
        f"submissions/{sent}",
        f"submissions/{sent}/comments",
    ]
    pages = ["/", f"/{homework.path}", f"/submissions/{sent}", f"/problems/{homework.slug}"]
    answers = [json.dumps(student.get(path)) for path in paths] + [str(exported(homework))]
    return answers + [browser.open(path).text for path in pages]


def test_nothing_reaches_the_student_or_a_total_until_the_release(course, homework):
    sent = homework.submit(script())["id"]
    homework.hand_in("# Tiles")
    before = all_that_the_student_gets(homework, sent)
    assert (total(homework), unsettled(homework), state(homework)) == (10, 1, "unmarked")
    homework.give(FULL, feedback="Well argued.")
    course.ta.post(f"submissions/{sent}/comments", {"line": 1, "text": "Mask this."})
    assert all_that_the_student_gets(homework, sent) == before
    assert (total(homework), unsettled(homework), state(homework)) == (10, 1, "marked")

    homework.release()
    assert (total(homework), unsettled(homework)) == (18.5, 0)
    assert homework.student.get(homework.path)["mine"]["points"] == 20
    assert exported(homework)[f"{homework.slug}: feedback"].endswith(
        "Clarity 3/4, Analysis 5.5/6. Well argued."
    )
    canvas = course.ta.get("gradebook/export", assignment=homework.slug, format="canvas", points=100)
    assert canvas.decode().splitlines()[-1].endswith(",92.5")
    browser = course.browser(homework.student.name)
    assert all(
        one in browser.open(f"/{homework.path}").text for one in ("18.5", "Well argued.", "Mask this.")
    )
    assert "Mask this." in browser.open(f"/submissions/{sent}").text

    assert "lowers 1 mark" in course.ta.refused(
        "PATCH", homework.sheet, {"scores": {"clarity": 1}}, revision=homework.revision(), confirmed=""
    )
    course.instructor.call("DELETE", f"{homework.path}/marks-release")
    assert all_that_the_student_gets(homework, sent) == before


def test_the_gradebook_sorts_by_the_whole_total(course, homework):
    rival = course.user(f"student_a_{homework.slug}")
    rival.submit(script(), homework.slug), homework.submit(script())
    homework.give({"clarity": 1})
    assert "2 students" in course.instructor.refused("POST", f"{homework.path}/marks-release", confirmed="")
    homework.release()
    rows = course.ta.get("gradebook", assignment=homework.slug, sort="-total", limit=2)
    assert [one["user"] for one in rows] == [homework.student.name, rival.name]


def test_a_rubric_can_change_after_the_marking(course, homework):
    homework.give(FULL)
    homework.release()
    renamed = [{"name": "clarity", "title": "Style", "points": 2}, {"title": "Clarity", "points": 1}]
    terms = course.ta.get(homework.path)["terms"] | {"rubric": renamed}
    answer = course.instructor.request("PUT", homework.path, json=terms, params={"confirmed": ""}).json()
    assert [(one["problem"], one["before"], one["after"]) for one in answer["lowered"]] == [
        ("by hand", 8.5, 2)
    ]
    saved = course.instructor.call("PUT", homework.path, terms)
    assert [one["name"][:8] for one in saved["terms"]["rubric"]] == ["clarity", "clarity-"]
    assert (total(homework), state(homework), saved["marks_released"]) == (2, "partly_marked", True)
    homework.set(rubric=[{"title": "Clarity", "points": 1}, {"title": "style", "points": 4}, RUBRIC[1]])
    assert (total(homework), state(homework)) == (8.5, "partly_marked")
    assert "so it is kept" in course.instructor.refused("DELETE", homework.path)


def test_a_score_stays_with_its_title_in_any_script_and_order(homework):
    def names(*titles):
        saved = homework.set(rubric=[{"title": title, "points": 9} for title in titles])
        return {one["title"]: one["name"] for one in saved["terms"]["rubric"]}

    def scores(*titles):
        named, held = names(*titles), homework.give({})["progress"]["by_hand"]["scores"]
        return [held.get(named[title]) for title in titles]

    first = names("分析", "文体", "C++", "C#", "long " * 20 + "a")
    homework.give({name: at for at, name in enumerate(first.values(), 1)})
    assert scores("構成", "文体", "C#", "C", "long " * 20 + "b") == [None, 2, 4, None, None]
    assert scores("c#", "C++", "文体", "分析") == [4, 3, 2, 1]


def test_a_decimal_comma_is_read_in_every_field_for_points(course, homework):
    browser = course.browser("instructor")

    def send(path, action=None, **typed):
        form = browser.open(path).form(action or path)
        return Page(browser.post(action or path, **form | typed).text).text

    page, sheet = f"/course/{homework.path}", f"/course/{homework.sheet}"
    assert "saved with 5.75 of 10 points" in send(sheet, **{"score-clarity": "0,5", "score-analysis": "5.25"})
    assert "Write 1000 or 1.000" in send(sheet, **{"score-clarity": "1,000"})
    override = {"user": homework.student.name, "reason": "Agreed", "score": "7,5"}
    assert "is now 7.5" in send(page, f"{page}/overrides", **override)
    assert "integer" in send(f"{page}/edit", late_days="1,5")
    typed = {f"points.{homework.slug}": "10,5", "criterion_points": ["4,5", "6"], "speed_target": "0,875"}
    send(f"{page}/edit", **typed, late_days="1", late_percent_per_day="2,5")
    saved = course.ta.get(homework.path)
    assert (saved["mine"]["points"], saved["terms"]["speed_target"]) == (21, 0.875)
    assert saved["terms"]["late_percent_per_day"] == 2.5
    assert (
        browser.open("/course/gradebook/canvas", assignment=homework.slug, points="2,5").value("points")
        == "2.5"
    )


def test_the_longest_feedback_and_comment_are_taken_in_any_script(course, homework):
    text, sent = "\N{GRINNING FACE}" * 4000, homework.submit(script())["id"]
    headers = {"Authorization": f"Bearer {course.ta.token}", "Content-Type": "application/json"}
    for method, path, asked in (
        ("PATCH", homework.sheet, {"feedback": text}),
        ("POST", f"submissions/{sent}/comments", {"line": 1, "text": text}),
    ):
        answer = course.client.request(method, f"/api/v1/{path}", content=json.dumps(asked), headers=headers)
        assert text in answer.text


def test_a_write_ups_name_keeps_its_quotation_marks(homework):
    assert homework.hand_in(PDF, name := 'Bericht "für" 100%25.PDF')["file_name"] == name


def test_an_erasure_counts_sheets_and_not_saves(course, homework):
    for score in (1, 2):
        user_id = homework.give({"clarity": score})["user_id"]
    assert course.instructor.get(f"users/{user_id}/erasure")["rows"]["hand marks"] == 1


@settings(max_examples=30)
@given(
    st.lists(
        st.text(min_size=1, max_size=70).filter(lambda one: one.isprintable() and one.strip()), max_size=5
    )
)
def test_any_titles_give_names_that_differ_and_can_be_read_back(titles):
    rubric = [{"title": f"{title}{'!' * at}", "points": 1} for at, title in enumerate(titles)]
    try:
        terms = Terms(title="A", problems=[{"problem": "a"}], due_at=now(), rubric=rubric)
    except ValueError as error:
        assert "twice" in str(error)
    else:
        assert len({one.name for one in terms.rubric}) == len(titles)
        assert Terms.model_validate(terms.model_dump(mode="json")) == terms


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"scores": {"clarity": 40}}, "“Clarity” is out of 4"),
        ({"scores": {"clarity": -1}}, "greater than or equal to 0"),
        ({"scores": {"style": 1}}, "It has clarity, analysis"),
        ({"feedback": "a\0"}, "control characters"),
    ],
)
def test_a_bad_mark_is_refused_with_its_cause(course, homework, asked, words):
    assert words in course.ta.refused("PATCH", homework.sheet, asked)
    assert course.ta.get(homework.sheet)["log"] == []


def test_markers_never_overwrite_what_they_have_not_seen(course, homework):
    seen, markers = homework.revision(), [course.ta, course.other_ta, course.instructor]

    def save(at):
        body = {"scores": {"clarity": at}}
        return markers[at].request("PATCH", homework.sheet, json=body, params={"revision": seen}).status_code

    with ThreadPoolExecutor(3) as pool:
        statuses = list(pool.map(save, range(3)))
    assert sorted(statuses) == [200, 409, 409]
    first = statuses.index(200)
    assert save(first) == 200  # the same again
    assert "has marked this already" in course.ta.refused("PATCH", homework.sheet, {"scores": {"clarity": 4}})
    log = course.other_ta.call("PATCH", homework.sheet, {"scores": {"analysis": 6}})["log"]
    assert [(one["author"], one["scores"]) for one in log] == [
        ("ta_other", {"clarity": first, "analysis": 6}),
        (markers[first].name, {"clarity": first}),
    ]


def test_new_work_puts_a_sheet_back_and_keeps_its_mark(course, homework):
    homework.hand_in("First")
    homework.give(FULL)
    for change in (lambda: homework.hand_in("Second"), lambda: homework.submit(script())):
        seen = homework.revision()
        change()
        assert course.ta.post(f"{homework.path}/turns")["progress"]["by_hand"]["earned"] == 8.5
        assert state(homework) == "changed"
        assert "work that counts changed" in course.ta.refused("PATCH", homework.sheet, {}, revision=seen)
        homework.give({})
        assert state(homework) == "marked"
    homework.submit(script(verdict="wrong_answer"))  # the best counts
    assert course.ta.post(f"{homework.path}/turns") is None


def test_markers_are_each_given_another_student(course, homework):
    names = [f"student_{at}_{homework.slug}" for at in range(3)]
    for name in names:
        course.user(name).post(f"{homework.path}/write-ups", {"source": name})

    def turn(marker, **params):
        return (marker.post(f"{homework.path}/turns", **params) or {}).get("user")

    ids = {one["user"]: one["user_id"] for one in course.ta.get(f"{homework.path}/sheets", limit=200)}
    with ThreadPoolExecutor(2) as pool:
        ours, theirs = pool.map(turn, (course.ta, course.other_ta))
    assert {ours, theirs} == set(names[:2])
    assert (turn(course.ta), turn(course.other_ta)) == (ours, theirs)
    assert turn(course.ta, after=ids[ours]) == names[2]
    course.ta.call("PATCH", f"{homework.path}/sheets/{ids[names[2]]}", {"scores": FULL})
    assert (turn(course.ta, after=ids[names[2]]), turn(course.instructor)) == (ours, None)

    with course.service.database.writing() as session:
        session.execute(update(MarkingTurn).values(created_at=now() - timedelta(minutes=31)))
    course.instructor.call("PATCH", f"users/{ids[names[1]]}", {"section": "Lab 2, Lecture"})
    assert turn(course.instructor, section="Lab 2") == names[1]


def test_a_write_up_goes_by_the_students_own_times(course, homework):
    student, path = homework.student, f"{homework.path}/write-ups"
    terms = {"rubric": RUBRIC, "write_up": True, "due_at": in_hours(-30)}
    homework.set(**terms)
    assert "closed on" in student.refused("POST", path, {"source": "A"})
    course.instructor.call("PATCH", f"users/{student.get('me')['id']}", {"section": "Friday"})
    homework.set(**terms, section_due_at={"Friday": in_hours(1)})
    assert homework.hand_in("A")["days_late"] == 0
    homework.give(FULL)
    homework.release()
    homework.set(**terms, **LATE)
    assert total(homework) == 6.8
    homework.adjust("extensions", due_at=in_hours(-1))
    assert total(homework) == 7.65
    homework.adjust("extensions")
    homework.set(**terms)
    assert [one["counts"] for one in student.get(f"{homework.path}/feedback")["write_ups"]] == [False]
    homework.set()
    assert "takes no write-up" in student.refused("POST", path, {"source": "B"})


def test_with_no_write_up_the_part_is_as_late_as_the_code(homework):
    homework.set(rubric=RUBRIC, due_at=in_hours(-1), **LATE)
    homework.submit(script())
    homework.give(FULL)
    homework.release()
    assert total(homework) == 9 + 7.65


def test_a_late_write_up_replaces_one_in_time_only_after_a_warning(course, homework):
    first, browser, page = (
        homework.hand_in("In time"),
        course.browser(homework.student.name),
        f"/{homework.path}",
    )
    fields = browser.open(page).form(page)
    homework.set(rubric=RUBRIC, write_up=True, due_at=first["created_at"], **LATE)
    assert homework.hand_in("In time") == first
    refused = browser.post(page, files={"file": ("a.md", "Late")}, **fields)
    assert (refused.status_code, "10% comes off" in refused.text) == (409, True)
    taken = browser.post(page, files={"file": ("a.md", "Late")}, **Page(refused.text).form(page))
    assert "1 day late" in taken.text


def test_the_last_ten_versions_are_kept_as_they_were_sent(homework):
    for number in range(12):
        homework.hand_in(f"Version {number}\r\n".encode("utf-16"))
    kept = homework.student.get(f"{homework.path}/feedback")["write_ups"]
    assert [one["counts"] for one in kept] == [True] + [False] * 9
    assert homework.student.get(f"write-ups/{kept[-1]['id']}") == "Version 2\r\n".encode("utf-16")
    assert "Version 11" in homework.course.browser("ta").open(f"/course/{homework.sheet}").text


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.pdf", PDF + bytes(8 * 2**20), "larger than 8 MiB"),
        ("a.md", b"a" * (64 * 1024 + 1), "larger than 64 KiB"),
        ("a.pdf", PDF[:20], "cut short"),
        ("a.PDF", HOSTILE.encode(), "but is none"),
        ("a.docx", b"PK\3\4", "Export the document as PDF"),
        ("a.html", HOSTILE.encode(), "a .md file"),
        ("a.md", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", "neither a PDF nor text"),
        ("a.md", b"\xef\xbb\xbf\r\n", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_write_up_is_refused_with_its_cause(name, data, words):
    with pytest.raises(UsageError, match=words):
        kind_of(data, name)


def test_what_students_and_staff_write_can_run_nothing(course, homework):
    sent = homework.submit(script())["id"]
    pdf = homework.hand_in(PDF + HOSTILE.encode(), 'a"><b id=planted>.html')
    markdown = homework.hand_in(
        f"**Bold** $x^2$ {HOSTILE} [a](javascript:alert(1)) ![b](http://127.0.0.1:1/c.png)"
    )
    homework.set(rubric=[{"name": "a", "title": HOSTILE, "points": 1, "guidance": HOSTILE}], write_up=True)
    homework.give({"a": 1}, feedback=HOSTILE)
    course.ta.post(f"submissions/{sent}/comments", {"line": 1, "text": HOSTILE})
    homework.release()
    staff, student = course.browser("instructor"), course.browser(homework.student.name)
    for page in (staff.open(f"/course/{homework.sheet}"), student.open(f"/{homework.path}")):
        tags = [tag for tag, _ in page.elements]
        assert (page.live_markup(), "math" in tags, tags.count("img"), HOSTILE in page.text) == (
            [],
            True,
            1,
            True,
        )
    for path in (f"/submissions/{sent}", f"/course/{homework.path}", f"/course/{homework.path}/edit"):
        assert staff.open(path).live_markup() == []
    for one, media_type in ((pdf, "application/pdf"), (markdown, "application/octet-stream")):
        for answer in (
            staff.get(f"/write-ups/{one['id']}"),
            course.ta.request("GET", f"write-ups/{one['id']}"),
        ):
            headers = answer.headers
            assert (headers["content-type"], headers["x-content-type-options"]) == (media_type, "nosniff")
            assert headers["content-security-policy"].startswith("sandbox; default-src 'none'")
            name = f"{homework.slug}-{homework.student.name}.{one['kind']}"
            assert headers["content-disposition"] == f'attachment; filename="{name}"'


@pytest.mark.parametrize(
    "markdown",
    [
        f"[a]: /{'b' * 60_000}\n\n" + "[a] " * 1500,
        ("|" * 200 + "\n" + "|-" * 199 + "|\n" + "a\n" * 200 + "\n") * 10,
        "```py\na\n```\n" * 1000,
        "$a$ " * 5000,
        "[" * 10_000,
    ],
    ids=["links", "cells", "listings", "formulas", "brackets"],
)
def test_markdown_that_would_swell_is_shown_as_it_was_typed(markdown):
    assert students_html(markdown) == f'<pre class="typed" tabindex="0">{markdown}</pre>'


def test_a_comment_is_on_a_line_of_one_of_several_files(course, homework):
    files = in_two_files()
    sent = homework.submit({"files": files})["id"]
    path, last = f"submissions/{sent}/comments", files["main.py"].count("\n")
    assert "kernels.py" in course.ta.refused("POST", path, {"line": 1, "text": "A"})
    beyond = {"path": "main.py", "line": last + 1, "text": "A"}
    assert f"ends at line {last}" in course.ta.refused("POST", path, beyond)
    asked = {"path": "main.py", "line": 2, "text": "Unused?\r\nSee `add_kernel`."}
    first = course.ta.post(path, asked)
    assert course.ta.post(path, asked) == first
    text = course.browser("ta").open(f"/course/{homework.sheet}").text
    assert "from kernels import add_kernel\nta: Unused?\nSee add_kernel." in text

    assert "its author" in course.other_ta.refused("DELETE", f"{path}/{first['id']}")
    reworded = asked | {"text": "Fine.", "replaces": first["id"]}
    second = course.ta.post(path, reworded)
    assert course.ta.refused("POST", path, reworded).startswith("409")
    other = homework.submit(script())["id"]
    course.instructor.call("DELETE", f"submissions/{other}/comments/{second['id']}")
    assert [one["text"] for one in course.ta.get(path)] == ["Fine."]
    course.instructor.call("DELETE", f"{path}/{second['id']}")
    assert course.ta.get(path) == []


def test_a_comment_on_practice_needs_no_release(course, homework):
    path = f"submissions/{homework.student.submit(script())['id']}/comments"
    made = course.ta.post(path, {"line": 1, "text": "Try a mask."})
    assert homework.student.get(path) == [made]


def test_merged_accounts_keep_their_write_ups_marks_and_comments(course, homework):
    sent = homework.submit(script())["id"]
    homework.hand_in("Mine")
    course.ta.post(f"submissions/{sent}/comments", {"line": 1, "text": "Good."})
    twin = course.user(f"student_twin_{homework.slug}")
    into = twin.get("me")["id"]
    course.ta.post(f"{homework.path}/turns")
    course.ta.call("PATCH", f"{homework.path}/sheets/{into}", {"scores": {"clarity": 0}})
    homework.give(FULL)
    homework.release()
    course.instructor.post(f"users/{homework.student.get('me')['id']}/merge", {"into": into})
    found = twin.get(f"{homework.path}/feedback")
    assert (found["progress"]["score"], len(found["write_ups"]), len(found["comments"])) == (18.5, 1, 1)
