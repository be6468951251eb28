"""Staff see what a change does before it is made, and can undo it."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import button, downloaded_rows, follow, never_says, press, press_twice, row, says, upload
from support.deployment import script
from support.homework import WRONG, in_hours
from warpgrade.service.identity.accounts import enrol
from warpgrade.store.tables import Grade, Submission, User

pytestmark = [pytest.mark.browser, pytest.mark.slow]

WORKSHEET = "Identifier,Full name,Email address,Grade,Maximum Grade,Last modified (grade),Feedback comments\n"


def fill(place, **values):
    for name, value in values.items():
        place.locator(f"[name={name}]:visible").fill(value)


def card(page, title):
    return page.get_by_role("region", name=title)


def import_roster(course, text):
    return course.instructor.request("POST", "roster", files={"file": text}).raise_for_status().json()


def joins(course, link):
    return course.client.get(link).is_success


def terms_of(homework):
    return homework.course.ta.get(homework.path)["terms"]


def test_a_double_click_on_the_invitations_loses_none_and_they_can_be_issued_again(course, visit):
    import_roster(course, "login,name\nkim@example.edu,Kim One\n")
    page = visit("instructor", "/course/people")

    def kims(act):
        return next(one for one in downloaded_rows(page, act) if one["login"] == "kim@example.edu")

    first = kims(lambda: press_twice(page, "Download invitations"))
    assert (first["name"], first["email"], joins(course, first["link"])) == (
        "Kim One",
        "kim@example.edu",
        True,
    )
    page.reload()
    page.once("dialog", lambda dialog: dialog.accept())
    second = kims(lambda: press(page, "Issue them all again"))
    assert (joins(course, first["link"]), joins(course, second["link"])) == (False, True)


def test_a_later_press_for_invitations_gets_a_new_file(course, visit):
    page = visit("instructor", "/course/people")
    page.on("dialog", lambda dialog: dialog.accept())

    def links(name):
        rows = downloaded_rows(page, lambda: press(page, name))
        expect(page.locator("#invitations[aria-busy]")).to_have_count(0)
        return {one["login"]: one["link"] for one in rows}

    import_roster(course, "login\nearly\n")
    assert "early" in links("Download invitations")
    import_roster(course, "login\nlater\n")
    assert list(links("Download invitations")) == ["later"]
    first, second = (links("Issue them all again")["early"] for _ in range(2))
    assert (joins(course, first), joins(course, second)) == (False, True)
    press(page, "Download invitations")
    says(page, "holds a live link", "#message")


def test_a_roster_with_no_names_keeps_them_and_one_with_staff_or_a_known_id_warns(course, visit):
    course.user("ta_listed", "ta")
    import_roster(course, "login,name,student id\nzo,Zoë O'Neil,00125\n")
    page = visit("instructor", "/course/people")
    rows = "login,email,student id\nzo,zo@example.edu,\nzo2,,00125\nta_listed,listed@example.edu,\n"
    upload(page, "any CSV", "list.csv", rows)
    press(page, "Import")
    says(page, "ta_listed is on the staff")
    says(page, "one person to merge: zo and zo2")
    found = course.ta.get("users", search="o\u2019neil")
    assert [(one["display_name"], one["email"]) for one in found] == [("Zoë O'Neil", "zo@example.edu")]


def test_an_instructor_is_asked_before_giving_up_their_own_role(course, visit):
    leaving = course.user("instructor_leaving")
    page = visit(leaving.name, f"/course/people/{leaving.get('me')['id']}")
    page.get_by_label("Role").select_option("ta")
    press(page, "Save")
    says(page, "This takes away your own rights")
    assert leaving.get("me")["role"] == "instructor"
    press(page, "Go ahead")
    assert leaving.get("me")["role"] == "ta"


def test_an_extension_for_staff_and_a_speed_target_in_percent_are_asked_about(homework, visit):
    homework.set()
    page = visit("instructor", f"/course/{homework.path}")
    fill(card(page, "Give an extension"), user="ta", extra_attempts="1", reason="Ill")
    press(page, "Extend")
    says(page, "ta is on the staff")
    page.goto(f"/course/{homework.path}/edit")
    fill(page, speed_target="90")
    press(page, "Save the assignment")
    says(page, "For 90%, give 0.9")
    assert (homework.log(), terms_of(homework)["speed_target"]) == ([], 0.9)


def test_the_log_keeps_an_extension_that_the_deadline_has_overtaken(homework, visit):
    homework.set(due_at="2198-02-01 12:00")
    homework.adjust("extensions", due_at="2198-02-03 12:00")
    homework.set(due_at="2198-02-05 12:00")
    page = visit("ta", f"/course/{homework.path}")
    expect(card(page, "Log")).to_contain_text("Due 3 Feb 2198")
    expect(card(page, "In force")).to_contain_text("Due as for everyone")


def test_the_gradebook_says_why_a_sent_attempt_has_no_mark_and_agrees_with_its_total(homework, course, visit):
    homework.set()
    sent = homework.submit(script())["id"]
    page = visit("ta", f"/course/gradebook?assignment={homework.slug}&search={homework.student.name}")
    homework.set(due_at=in_hours(-1))
    page.reload()
    says(page, "sent after the close")
    course.ta.post(f"submissions/{sent}/return", {"reason": "Not theirs"})
    page.reload()
    says(page, "returned by staff")
    homework.adjust("overrides", problem=homework.slug, score=7.556)
    assert (*homework.mark("score"), homework.student.get(homework.path)["mine"]["score"]) == (7.56, 7.56)


def test_sections_sort_by_their_numbers(homework, course, visit):
    homework.set()
    import_roster(course, "login,section\nn1,Hall 10\nn2,hall 2\nn3,Hall 01\n")
    page = visit("ta", "/course/gradebook?search=hall&sort=section")
    expect(page.get_by_role("rowheader")).to_have_text(["n3", "n2", "n1"])


def test_extend_and_return_are_not_doubled(homework, visit):
    homework.set()
    sent = homework.submit(script(verdict="compile_error"))["id"]
    homework.submit(script())
    page = visit("ta", f"/course/{homework.path}")
    fill(card(page, "Give an extension"), user=homework.student.name, extra_attempts="1", reason="Ill")
    press_twice(page, "Extend")
    page.goto(f"/submissions/{sent}")
    fill(page, reason="Wrong file")
    press_twice(page, "Return it")
    says(page, "The attempt is returned")
    assert [one["kind"] for one in homework.log()] == ["return", "extension"]


def test_a_reload_makes_no_second_token_and_keeps_the_link(homework, course, visit):
    page = visit(homework.student.name, "/account")
    fill(page, label="Laptop")
    press(page, "Make a token")
    shown = page.locator("pre").inner_text()
    page.reload()
    assert (page.locator("pre").inner_text(), len(homework.student.get("tokens"))) == (shown, 2)
    page = visit("instructor", f"/course/people/{homework.student.get('me')['id']}")
    press(page, "Make a link")
    copied = page.locator(".secret").inner_text()
    page.reload()
    assert joins(course, copied)


def test_an_extension_of_nothing_and_an_override_of_nothing_are_refused(homework, visit):
    homework.set()
    page = visit("ta", f"/course/{homework.path}")
    fill(card(page, "Give an extension"), user=homework.student.name, reason="Ill")
    press(page, "Extend")
    says(page, "Fill in “Due”, or give extra attempts")
    fill(card(page, "Override a score"), user=homework.student.name, reason="Agreed")
    page.evaluate("for (const form of document.forms) form.noValidate = true")
    press(page, "Override")
    says(page, "“Score” must be filled in")
    assert homework.log() == []


def test_an_extra_attempt_keeps_the_date_and_a_withdrawal_shows_the_mark_that_falls(homework, visit):
    homework.set(due_at=in_hours(-1), max_attempts=1)
    homework.adjust("extensions", due_at=in_hours(1))
    homework.submit(script())
    page = visit("ta", f"/course/{homework.path}")
    fill(card(page, "Give an extension"), user=homework.student.name, extra_attempts="1", reason="Ill")
    press(page, "Extend")
    assert homework.mark("score", "attempts_left") == (10, 1)
    fill(card(page, "In force"), reason="Not ill after all")
    press(page, "Withdraw")
    expect(row(page, homework.student.name)).to_contain_text(re.compile(r"10\s+No mark"))
    assert homework.mark("score") == (10,)
    press(page, "Go ahead")
    says(page, "Extension withdrawn")
    assert homework.mark("score") == (None,)


def test_a_return_shows_the_mark_that_falls_and_can_be_undone(homework, visit):
    homework.set()
    page = visit("ta", f"/submissions/{homework.submit(script())['id']}")
    fill(page, reason="Not theirs")
    press(page, "Return it")
    says(page, "This lowers 1 mark")
    press(page, "Go ahead")
    assert homework.mark("score") == (None,)
    fill(page, reason="It was theirs")
    press(page, "Undo the return")
    assert homework.mark("score") == (10,)


def test_new_terms_show_whose_marks_fall_and_going_back_keeps_the_form(homework, visit):
    homework.set()
    for body in (script(), WRONG):
        homework.submit(body)
    page = visit("instructor", f"/course/{homework.path}/edit")
    page.get_by_label("What counts").select_option("last")
    press(page, "Save the assignment")
    expect(row(page, homework.student.name)).to_contain_text(re.compile(r"10\s+0"))
    press(page, "Go back")
    expect(page.get_by_label("What counts")).to_have_value("last")
    assert homework.mark("score") == (10,)
    press(page, "Save the assignment")
    press(page, "Go ahead")
    assert homework.mark("score") == (0,)


@pytest.mark.parametrize("has_scripts", [True, False])
def test_changing_only_the_zone_moves_no_deadline(homework, visit, has_scripts):
    homework.set(due_at="2198-01-10 23:59", time_zone="America/Los_Angeles")
    page = visit("instructor", f"/course/{homework.path}/edit", java_script_enabled=has_scripts)
    fill(page, time_zone="Asia/Kolkata")
    if has_scripts:
        expect(page.locator("[name=due_at]")).to_have_value("2198-01-11T13:29")
    press(page, "Save the assignment")
    assert (terms_of(homework)["due_at"], terms_of(homework)["time_zone"]) == (
        "2198-01-11T07:59:00Z",
        "Asia/Kolkata",
    )
    says(page, "11 Jan 2198, 13:29 IST")


def test_the_hour_of_a_clock_change_is_asked_about_and_survives_an_edit(homework, visit):
    homework.set(due_at="2030-10-01 12:00", time_zone="Europe/Berlin")
    page = visit("instructor", f"/course/{homework.path}/edit", timezone_id="Asia/Tokyo")
    for time, answer in (
        ("2030-03-31T02:30", "skip 2030-03-31 at 02:30"),
        ("2030-10-27T02:30", "02:30 twice"),
    ):
        fill(page, due_at=time)
        press(page, "Save the assignment")
        says(page, answer)
    page.get_by_label("which of the two").select_option(label="The second 02:30, in CET")
    press(page, "Save the assignment")
    follow(page, "Edit")
    fill(page, title="Renamed")
    press(page, "Save the assignment")
    assert terms_of(homework)["due_at"] == "2030-10-27T01:30:00Z"
    homework.adjust("extensions", due_at="2030-11-01 12:00")
    page.reload()
    assert {text.split()[-1] for text in page.locator("main time").all_inner_texts()} <= {"CET", "CEST"}


def test_errors_use_the_forms_labels_and_empty_points_are_refused(homework, visit):
    homework.set()
    page = visit("instructor", f"/course/{homework.path}/edit")
    fill(page, late_percent_per_day="10")
    press(page, "Save the assignment")
    says(page, "“Percent off for each day begun” needs “Days that late work is taken”")
    fill(page, late_percent_per_day="0")
    page.locator(f"[name='points.{homework.slug}']").fill("")
    press(page, "Save the assignment")
    says(page, "“Points” must be filled in")
    page.goto(f"/course/people/{homework.student.get('me')['id']}")
    fill(page, email="not an email")
    press(page, "Save")
    says(page, "“Email” must be an email address")


def test_a_second_instructors_settings_do_not_silently_undo_the_firsts(homework, visit):
    first, second = (
        visit(name, f"/course/problems/{homework.slug}") for name in ("instructor", "instructor_second")
    )

    def switches():
        problem = homework.course.ta.get(f"problems/{homework.slug}")
        return problem["practice"], problem["leaderboard"]

    for page, label in ((first, "Open for practice"), (second, "Show the leaderboard")):
        page.get_by_label(label).check()
        press(page, "Save")
    assert switches() == (True, False)
    says(second, "changed after this page was opened")
    second.get_by_label("Open for practice").check()
    press(second, "Save")
    assert switches() == (True, True)


def test_a_dropped_students_extension_holds_back_no_answers(homework, course, visit):
    homework.set(due_at=in_hours(-1))
    dropped = course.user(f"student_dropped_{homework.slug}")
    homework.adjust("extensions", user=dropped.name, due_at=in_hours(1))
    assert not homework.has_answers()
    page = visit("instructor", f"/course/people/{dropped.get('me')['id']}")
    page.get_by_label("May sign in").uncheck()
    press(page, "Save")
    assert homework.has_answers()


def test_a_rejudge_shows_marks_outlasts_a_typo_and_says_when_it_is_superseded(homework, course, visit):
    homework.set()
    sent = homework.submit(script())["id"]
    with course.service.database.writing() as session:
        session.query(Submission).filter_by(id=sent).one().source = WRONG["source"].encode()
    page = visit("instructor", f"/course/problems/{homework.slug}")
    press(page, "Preview a rejudge")
    expect(row(page, homework.student.name, "Marks")).to_contain_text(re.compile(r"10\s+0"))
    homework.publish(**{"reference.py": "# Another"})
    page.reload()
    says(page, "Superseded")
    expect(button(page, "Apply")).to_have_count(0)
    homework.publish(**{"statement.md": "A typo less."})
    page.reload()
    press(page, "Apply")
    says(page, "The new grades count now")
    assert homework.mark("score") == (0,)


def test_a_login_that_differs_only_in_case_is_refused(course, visit):
    course.user("fay", "student")
    page = visit("instructor", "/course/people")
    fill(page, name="Fay")
    press(page, "Add, and show their link")
    says(page, "There is already a user named fay")


def test_an_older_databases_pair_of_logins_imports_and_can_be_renamed_or_merged(homework, course, visit):
    homework.set()
    homework.submit(script())
    lower, upper, mixed = homework.student.name, homework.student.name.upper(), homework.student.name.title()
    with course.service.database.writing() as session:
        for name in (upper, mixed):
            enrol(session, name, None, role="student")
    assert import_roster(course, f"login,name\n{lower},Their Name\n")["updated"] == [lower]
    page = visit("instructor", "/course/people")
    page.locator(".banner").get_by_role("link", name=mixed, exact=True).click()
    fill(page, name="somebody else")
    press(page, "Save")
    follow(page, "People")
    page.locator(".banner").get_by_role("link", name=lower, exact=True).click()
    fill(page, into=upper)
    press(page, "Merge")
    press(page, "Go ahead")
    (line,) = course.ta.get("gradebook", assignment=homework.slug, search=lower)
    assert (line["user"], line["display_name"], line["assignments"][homework.slug]["score"]) == (
        upper,
        "Their Name",
        10,
    )
    follow(page, "People")
    never_says(page, "differ only in case")


def test_the_gradebook_searches_sorts_and_exports_what_is_chosen(homework, course, visit):
    homework.set()
    homework.set(f"{homework.slug}-again", title="Another")
    import_roster(course, "login,name\nc1,A. Çelik\nc2,B. ÇELİK\nc3,C. Celik\n")
    for login, score in (("c1", 2), ("c2", 9)):
        homework.adjust("overrides", user=login, problem=homework.slug, score=score)
    page = visit("ta", "/course/gradebook")
    page.get_by_label("Assignment").select_option(homework.slug)
    exported = downloaded_rows(page, page.get_by_text("Export as CSV").click)[0]
    assert (homework.slug in exported, "Another" in exported) == (True, False)
    fill(page, search="çelik")
    page.keyboard.press("Enter")
    logins = page.get_by_role("rowheader")
    expect(logins).to_have_text(["c1", "c2", "c3"])
    for expected in (["c2", "c1", "c3"], ["c1", "c2", "c3"]):
        page.get_by_role("link", name="Total (10)").click()
        expect(logins).to_have_text(expected)
    page.goto("/course/people?search=çelik")
    says(page, "A. Çelik")


def test_moodles_worksheet_changes_only_the_marked_and_names_who_is_missing(homework, course, visit):
    homework.set()
    import_roster(
        course,
        "login,name,email\nm1,Marked,m1@example.edu\nm2,Unmarked,m2@example.edu\nm3,Namesake,m3@example.edu\n",
    )
    for login in ("m1", "m3"):
        homework.adjust("overrides", user=login, problem=homework.slug, score=5)
    rows = ("Marked,m1", "Unmarked,m2", "Namesake,another")
    worksheet = WORKSHEET + "".join(
        f"Participant {n},{one}@example.edu,,100,-,Theirs\n" for n, one in enumerate(rows)
    )
    press(page := visit("ta", f"/course/gradebook?assignment={homework.slug}"), "For Moodle")
    upload(page, "grading worksheet", "sheet.csv", worksheet)
    press(page, "Fill it in")
    says(page, "no row for the mark of m3")
    upload(page, "grading worksheet", "sheet.csv", worksheet)
    page.get_by_label("Go on").check()
    filled = downloaded_rows(page, lambda: press(page, "Fill it in"))
    assert [(one["Grade"], one["Feedback comments"] == "Theirs") for one in filled] == [
        ("50", False),
        ("", True),
        ("", True),
    ]
    homework.adjust("overrides", user="m1", problem=homework.slug, score=8)
    assert downloaded_rows(page, lambda: press(page, "Fill it in"))[0]["Grade"] == "80"


def test_an_export_for_canvas_warns_of_empty_cells_and_points(homework, visit):
    homework.set()
    homework.set(f"{homework.slug}-again", title=f"{homework.slug} again")
    homework.submit(script(), assignment=homework.slug)
    press(page := visit("ta", "/course/gradebook"), "For Canvas")
    for words in ("does not scale scores", "takes an empty cell as a change"):
        says(page, words)
    page.goto(f"/course/gradebook/canvas?assignment={homework.slug}")
    never_says(page, "empty cell")
    assert [
        one[homework.slug] for one in downloaded_rows(page, lambda: follow(page, "Download the file"))
    ] == ["10", "10"]
    page.get_by_label("Points in Canvas").fill("100")
    press(page, "Scale the scores")
    says(page, "is out of 100")
    assert downloaded_rows(page, lambda: follow(page, "Download the file"))[1][homework.slug] == "100"


def test_titles_that_canvas_cannot_take_are_refused_before_the_download(homework, course, visit):
    homework.set()
    homework.set(second := f"{homework.slug}-again")
    press(page := visit("ta", "/course/gradebook"), "For Canvas")
    says(page, "Canvas cannot tell apart 2 columns")
    says(page, f"{homework.slug} ({second})", "select")
    course.instructor.call("DELETE", f"assignments/{second}")


def test_all_who_are_stuck_are_listed_and_a_mistake_says_who_made_it(homework, course, visit):
    homework.set()
    first = homework.submit(WRONG)["id"]

    def copy_of(row, **changes):
        columns = (column.key for column in row.__table__.c if not column.primary_key)
        return type(row)(**{name: getattr(row, name) for name in columns} | changes)

    logins = [f"stuck-{number:02}" for number in range(55)]
    import_roster(course, "\n".join(["login", *logins]))
    with course.service.database.writing() as session:
        sent = session.query(Submission).filter_by(id=first).one()
        grade = session.query(Grade).filter_by(submission_number=sent.number).one()
        for user in session.query(User).where(User.name.in_(logins)).all():
            for number in range(3):
                session.add(copy := copy_of(sent, id=f"{user.name}-{number}", user_id=user.id))
                session.flush()
                session.add(copy_of(grade, submission_number=copy.number))
    page = visit("ta", f"/course/class?problem={homework.slug}")
    follow(page, "More who are stuck")
    expect(row(page, "stuck-", "Who is stuck")).to_have_count(5)
    page.get_by_text("Who made it").click()
    follow(page, homework.student.name)
    assert page.url.endswith(first)


def test_people_fits_1280_pixels(course, visit):
    login = "a.very.long.and.double-barrelled.name@students.engineering.example.edu"
    import_roster(
        course, f"login,name,email,section\n{login},A Long Name,{login},CS-4803-Parallel-Programming-A01\n"
    )
    page = visit("ta", "/course/people?search=barrelled", viewport={"width": 1280, "height": 800})
    assert page.get_by_role("region", name="People").evaluate(
        "table => table.scrollWidth <= table.clientWidth"
    )
