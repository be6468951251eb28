"""The roster follows the LMS, and an account is joined only on evidence."""

import pytest
from sqlalchemy import func, select

from support.lms import NUMBERS, ROLES
from support.lms_term import login_of
from support.site import Page
from warpgrade.store.backup import back_up
from warpgrade.store.tables import LmsColumn, LmsContext, LmsMark, LmsMember

pytestmark = pytest.mark.thorough("postgres*")

QUESTION = "Do you have an account?"


@pytest.mark.parametrize("kind", ["canvas", "moodle"])
def test_the_roster_follows_every_page_and_only_a_whole_answer(term, kind):
    one = term(kind)
    one.sync()
    lms, expected = one.lms, {"The Teacher": "instructor"}
    for number, role in enumerate(["student"] * 52 + ["ta", "instructor"]):
        expected[lms.enrol(str(number), role, name=str(number))] = role
    lms.enrol("parent", "observer", name="Parent")
    lms.enrol("gone", name="Gone", status="Inactive")
    lms.requests.clear()
    assert (one.sync()["members"], one.roster(), lms.requests.count("/members")) == (55, expected, 2)

    browser = one.server.browser()
    one.arrive("0", browser)
    del lms.people["0"]
    lms.people["1"]["status"], lms.people["2"]["roles"] = "Inactive", ROLES["ta"]
    lms.requests.clear()
    lms.interfere = lambda path: (500, "Broken") if lms.requests.count("/members") == 2 else None
    assert ("answered 500: Broken" in one.sync()["roster_fault"], one.roster()) == (True, expected)
    lms.interfere = lambda path: None
    assert (one.sync()["roster_fault"], one.roster()) == (None, expected | {"0": None, "1": None, "2": "ta"})
    assert browser.get("/account").url.path == "/sign-in"
    assert one.arrive(lms.enrol("0")).status_code == 200 and one.roster()["0"] == "student"


def test_a_doubtful_roster_changes_nothing(term):
    one = term("moodle")
    one.person("ada", name="Ada")
    before, elsewhere = one.roster(), one.lms.url.replace("127.0.0.1", "localhost")
    for answer, words in (
        ((200, {"members": []}), "lists nobody"),
        ((200, "<html>Sign in</html>"), "faulty roster"),
        ((200, {"members": []}, {"Link": f'<{elsewhere}/stolen>; rel="next"'}), "another host"),
        ((200, {"members": []}, {"Link": '</members>; rel="next"'}), "do not end"),
        ((302, "", {"Location": f"{elsewhere}/stolen"}), "answered 302"),
    ):
        one.lms.interfere = lambda path, answer=answer: answer if path == "/members" else None
        assert (words in one.sync()["roster_fault"], one.roster()) == (True, before), words
    assert "/stolen" not in one.lms.requests


def test_what_an_instructor_sets_stands_until_the_lms_changes_and_the_last_one_stays(term):
    one = term("moodle")
    helper, banned = one.person("helper", name="Helper"), one.person("banned", name="Banned")
    one.staff.call("PATCH", f"users/{helper.get('me')['id']}", {"role": "ta"})
    one.staff.call("PATCH", f"users/{banned.get('me')['id']}", {"active": False})
    del one.lms.people["teacher"]
    one.sync()
    assert (one.arrive("helper").status_code, "switched off" in one.arrive("banned").text) == (200, True)
    assert one.roster() == {"The Teacher": "instructor", "Helper": "ta", "Banned": None}


def on_roster(one, **row):
    login = f"jdoe{next(NUMBERS)}"
    row = {"login": login, "name": "Jo Doe", "email": f"{login}@example.edu", "student id": "S1"} | row
    text = f"{','.join(row)}\n{','.join(row.values())}\n"
    one.staff.request("POST", "roster", files={"file": ("a.csv", text)}).raise_for_status()
    return row


@pytest.mark.parametrize("trusted", ["nothing", "trusts_email", "trusts_student_id"])
def test_only_what_the_administrator_trusts_finds_an_account_and_a_name_never(term, trusted):
    one = term(**{trusted: "on"})
    for number, (setting, claim, column) in enumerate(
        [
            ("trusts_email", "email", "email"),
            ("trusts_student_id", "lis_person_sourcedid", "student id"),
            ("", "name", "name"),
        ]
    ):
        row, browser = on_roster(one, **{"student id": f"S{number}"}), one.server.browser()
        answer = one.arrive(one.lms.enrol(claim, **{claim: row[column]}), browser)
        assert (login_of(browser) == row["login"]) if setting == trusted else (QUESTION in answer.text), claim
    assert one.sync()["roster_doubts"] == (3 if trusted == "nothing" else 2)


def test_an_address_never_finds_staff_a_tied_account_or_one_that_another_course_holds(term):
    one = term(trusts_email="on", trusts_student_id="on")
    email = f"{one.course.slug}@example.edu"
    one.staff.post("users", {"name": f"ta-{email}", "role": "ta", "email": f"ta-{email}"})
    assert QUESTION in one.arrive(one.lms.enrol("a", email=f"ta-{email}")).text
    planted = one.server.admin.post("users", {"name": f"planted-{email}", "email": email})
    link = one.server.admin.post(f"users/{planted['id']}/link")["url"]
    one.server.nobody.post("join", {"link": link, "password": "known to another"})
    assert QUESTION in one.arrive(one.lms.enrol("b", email=email)).text
    on_roster(one, login=planted["name"], email=f"other-{email}")  # an instructor can give anybody any id
    assert QUESTION in one.arrive(one.lms.enrol("c", lis_person_sourcedid="S1")).text
    first, second = (one.person(subject, email=f"shared-{email}").name for subject in "de")
    assert first == f"shared-{email}" != second


def test_an_untrusted_address_is_not_stored_where_single_sign_on_would_find_it(term):
    one = term()
    name = one.person("mallory", name="Mal Lory", email="dean@example.edu").name
    assert (name[:9], one.server.service.deployment.accounts.named(name).email) == ("mal-lory-", None)


def test_a_person_joins_their_account_by_signing_in_and_is_asked_once(term):
    one, password = term(), "a long password"
    row, browser = on_roster(one), one.server.browser()
    link = one.staff.post(f"users/{one.course.service.users.named(row['login']).id}/link")["url"]
    one.server.nobody.post("join", {"link": link, "password": password})
    path = one.arrive(one.lms.enrol("jo", email=row["email"]), browser).url.path
    assert QUESTION in browser.post(path, is_mine="yes").text  # nobody is signed in
    assert (
        one.server.browser(row["login"]).post(path, is_mine="yes").status_code == 403
    )  # a link that was passed on
    assert (
        f"Yes, I am {row['login']}"
        in browser.post("/sign-in", name=row["login"], password=password, next=path).text
    )
    assert "/problems/" in browser.post(path, is_mine="yes").url.path
    one.arrive("jo", later := one.server.browser())
    assert login_of(later) == row["login"]
    one.arrive(one.lms.enrol("next at this computer"), later)
    assert login_of(later) != row["login"]


def test_an_account_that_the_wrong_person_took_is_untied(term):
    one = term()
    browser, owner = one.server.browser(one.homework.student.name), one.homework.student
    path = f"{one.course.prefix}/course/people/{owner.get('me')['id']}/untie"
    browser.post(one.arrive(one.lms.enrol("next at this computer"), browser).url.path, is_mine="yes")
    assert login_of(browser) == owner.name
    one.server.browser(one.staff.name).post(path).raise_for_status()
    assert browser.get("/account").url.path == "/sign-in"
    assert one.person("next at this computer").name != owner.name


def test_a_merge_takes_the_lmss_way_in_along_only_where_the_instructor_may_vouch(term):
    one = term()
    twin, own = one.person("twin").get("me")["id"], one.homework.student
    stranger = one.course.user(one.server.user(f"student_{next(NUMBERS)}").name, "student")
    stranger.within("main").submit({"source": "{}"})
    refusal = one.staff.refused("POST", f"users/{twin}/merge", {"into": stranger.get("me")["id"]})
    assert "only an administrator" in refusal
    own.submit({"source": "{}"}, one.homework.slug)
    assert one.staff.post(f"users/{twin}/merge", {"into": own.get("me")["id"]})["has_joined"]
    one.arrive("twin", browser := one.server.browser())
    assert (login_of(browser), one.sync()["unsent"], one.lms.grade("twin")) == (own.name, [], (10, 10))


def test_a_person_has_one_account_on_a_platform_through_a_disconnection(term):
    one = term()
    ada = one.person("ada")
    one.press(f"/{one.status['id']}/disconnect")
    assert "is not connected" in one.arrive("ada").text
    one.connect(course=one.course.slug)
    one.arrive("ada", browser := one.server.browser())
    assert login_of(browser) == ada.name != term().person("ada").name  # both have Canvas's one issuer
    one.staff.call("PATCH", f"courses/{one.course.slug}", {"archived": True})
    assert (
        one.arrive("ada").status_code,
        "archived" in Page(one.arrive(one.lms.enrol("new")).text).text,
    ) == (200, True)


def test_the_ties_are_backed_up_and_erased_but_neither_copied_nor_exported(server, term, tmp_path):
    def counts():
        with server.service.deployment.database.reading() as session:
            tables = (LmsContext, LmsColumn, LmsMember, LmsMark)
            return [session.scalar(select(func.count()).select_from(table)) for table in tables]

    def erase(path, person):
        person.call("DELETE", path, confirmed=person.get(f"{path}/erasure")["confirmation"])

    one, admin = term(), server.admin
    students = [one.person(subject) for subject in ("a subject", "another")]
    for student in students:
        student.submit({"source": "{}"}, one.homework.slug)
    one.sync()
    path, rows = f"courses/{one.course.slug}", back_up(server.service.settings, tmp_path / "backup")
    assert (
        counts()
        == [rows[f"lms_{name}"] for name in ("contexts", "columns", "members", "marks")]
        == [1, 1, 3, 2]
    )
    export = admin.get(f"{path}/export")
    assert b"a subject" not in export and b"PRIVATE KEY" not in export
    admin.request(
        "POST", "course-imports", files={"file": ("a", export)}, params={"title": f"{path} b"}
    ).raise_for_status()
    admin.post(f"{path}/copies", {"title": f"{path} c", "shift_days": 7})
    erase(f"users/{students[0].get('me')['id']}", one.staff)
    assert counts() == [1, 1, 2, 1]
    erase(path, admin)
    assert counts() == [0, 0, 0, 0]
