"""Several courses on one server: making them, naming one, and one account in several."""

import itertools

import pytest

from support.course import in_process
from support.deployment import script
from support.homework import Homework, in_hours
from support.site import browsers
from support.terminal import Terminal

NUMBERS = itertools.count()
PASSWORD = "a long enough password"


@pytest.fixture(scope="module")
def first(new_storage):
    with in_process(**new_storage()) as first, browsers(first) as first.browser:
        first.admin, first.instructor = first.user("instructor_admin"), first.user("instructor")
        yield first


@pytest.fixture
def second(first):
    second = first.another(f"second-{next(NUMBERS)}")
    second.instructor = second.user(f"instructor_{second.slug}")
    return second


def newcomer(course, role="student"):
    return course.user(f"{role}_{next(NUMBERS)}")


def test_an_administrator_makes_a_course_and_each_sees_their_own(first):
    assert first.instructor.refused("POST", "courses", {"title": "Mine"}).startswith("403")
    made = first.admin.post("courses", {"title": "GPU Prógramming, 2031", "instructor": "INSTRUCTOR"})
    assert (made["slug"], made["role"]) == ("gpu-programming-2031", None)
    assert "already a course" in first.admin.refused("POST", "courses", {"title": "gpu programming 2031"})
    assert "short name" in first.admin.refused("POST", "courses", {"title": "图形"})
    own = [(one["slug"], one["role"]) for one in first.instructor.get("courses")]
    assert own == [("main", "instructor"), (made["slug"], "instructor")]
    assert [one["slug"] for one in newcomer(first).get("courses")] == ["main"]
    assert first.admin.refused("GET", "users", course=made["slug"]).startswith("404")
    assert first.instructor.within(made["title"]).submit(script())["verdict"] == "accepted"


def test_one_account_has_a_role_and_its_own_work_in_each_course(first, second):
    person = newcomer(first)
    sent = person.submit(script())["id"]
    second.instructor.post("users", {"name": person.name.upper(), "role": "ta"})
    there = person.within(second.slug)
    assert [(one.get("me")["name"], one.get("me")["role"]) for one in (person, there)] == [
        (person.name, "student"),
        (person.name, "ta"),
    ]
    assert there.get("submissions") == []
    assert there.refused("GET", f"submissions/{sent}").startswith("404")
    assert person.refused("GET", "gradebook").startswith("403")
    response = there.request("POST", "problems/softmax/submissions", json=script())
    assert first.client.get(
        response.headers["location"], headers={"Authorization": f"Bearer {person.token}"}
    ).is_success


def test_a_request_that_names_no_course_means_the_first_or_else_the_only_one(first, second):
    person = newcomer(second).within(None)
    assert person.submit(script())["id"] == second.instructor.get("submissions")[0]["id"]
    third = first.another(f"third-{next(NUMBERS)}")
    third.user(person.name)
    assert f"{second.slug}, {third.slug}" in person.refused("GET", "problems")
    assert first.browser(person.name).get("/submissions").url.path == "/courses"
    second.instructor.call("PATCH", f"courses/{second.slug}", {"archived": True})
    assert person.get("submissions") == []


def test_a_problem_and_an_assignment_of_one_name_differ_between_courses(first, second):
    ours, theirs = Homework(first), Homework(second)
    theirs.slug, theirs.path = ours.slug, ours.path
    theirs.publish(**{"statement.md": "Theirs."})
    ours.set(max_attempts=1), theirs.set(title="Theirs", due_at=in_hours(5))
    ours.submit(script())
    assert [one.student.get(ours.path)["mine"]["score"] for one in (ours, theirs)] == [10, None]
    assert theirs.student.get(f"problems/{ours.slug}")["statement"] == "Theirs."
    (version,) = second.instructor.get(f"problems/{ours.slug}/versions")
    path = f"problems/{ours.slug}/versions/{version['id']}"
    assert first.instructor.refused("GET", f"{path}/changes").startswith("404")
    assert first.instructor.refused("POST", f"{path}/publish").startswith("404")


def test_an_instructor_cannot_take_over_an_account_that_reaches_into_another_course(first, second, tmp_path):
    victim, rogue = newcomer(first, "ta"), second.instructor
    number = rogue.post("users", {"name": victim.name, "email": "rogue@example.edu"})["id"]
    assert "only an administrator" in rogue.refused("POST", f"users/{number}/link")
    assert "only an administrator" in rogue.refused("PATCH", f"users/{number}", {"name": "renamed"})
    assert rogue.post("roster/invitations") == []
    told = Terminal(tmp_path, WARPGRADE_SERVER=first.url, WARPGRADE_TOKEN=rogue.token)("roster", "invite").err
    assert f"{victim.name} is left out" in told and "an administrator" in told
    assert (
        f"leaves out {victim.name}" in first.browser(rogue.name).open(f"{second.prefix}/course/people").text
    )
    rogue.call("PATCH", f"users/{number}", {"email": "again@example.edu"})
    assert first.service.deployment.accounts.named(victim.name).email is None
    assert rogue.get("tokens", user_id=number) == []
    assert rogue.refused("DELETE", f"tokens/{victim.get('tokens')[0]['id']}").startswith("404")

    made = first.as_token(rogue.post("tokens", {"user_id": number})["token"])
    for one in (made, first.as_token(made.post("tokens", {})["token"])):
        assert (one.get("me")["role"], [each["slug"] for each in one.get("courses")]) == (
            "student",
            [second.slug],
        )
        assert one.refused("GET", "gradebook", course="main").startswith("404")

    own = rogue.post("users", {"name": f"own_{next(NUMBERS)}"})["id"]
    first.nobody.post("join", {"link": rogue.post(f"users/{own}/link")["url"], "password": PASSWORD})
    assert "only an administrator" in rogue.refused("POST", f"users/{own}/merge", {"into": number})

    rogue.call("PATCH", f"users/{number}", {"active": False})
    assert (victim.get("me")["role"], made.refused("GET", "me")[:3]) == ("ta", "401")
    link = first.admin.post("accounts/link", {"name": victim.name})["url"]
    assert first.nobody.post("join", {"link": link, "password": PASSWORD})["token"]


def test_each_course_invites_a_student_who_has_yet_to_arrive(first, second):
    def invited(staff, login):
        staff.request(
            "POST", "roster", files={"file": f"login,email\n{login},{name}@example.edu"}
        ).raise_for_status()
        return next(one["url"] for one in staff.post("roster/invitations") if one["user"] == name)

    name = f"late_{next(NUMBERS)}"
    ours, theirs = invited(first.instructor, name), invited(second.instructor, "another_login")
    joined = first.as_token(first.nobody.post("join", {"link": ours, "password": PASSWORD})["token"])
    assert len(joined.get("courses")) == 2
    assert first.nobody.refused("POST", "join", {"link": theirs, "password": PASSWORD}).startswith("404")


def test_a_write_up_is_work_that_another_course_cannot_invite_itself_to(first, second):
    (homework := Homework(first)).set(write_up=True)
    path = f"users/{second.instructor.post('users', {'name': homework.student.name})['id']}/link"
    assert second.instructor.post(path)["url"]
    homework.hand_in("Mine")
    assert "only an administrator" in second.instructor.refused("POST", path)


def test_a_link_from_one_course_ends_when_its_account_joins_anothers_staff(first, second):
    user = second.instructor.post("users", {"name": f"future_{next(NUMBERS)}"})
    link = second.instructor.post(f"users/{user['id']}/link")["url"]
    first.instructor.post("users", {"name": user["name"], "role": "ta"})
    assert first.nobody.refused("POST", "join", {"link": link, "password": PASSWORD}).startswith("404")


def test_an_archived_course_is_read_and_not_changed(first, second):
    homework, path = Homework(second), f"courses/{second.slug}"
    homework.set()
    homework.submit(script())
    assert homework.student.refused("PATCH", path, {"archived": True}).startswith("403")
    assert second.instructor.call("PATCH", path, {"archived": True})["archived_at"]
    assert "is archived" in homework.refusal()
    assert "is archived" in second.instructor.refused("DELETE", homework.path)
    user = f"users/{homework.student.get('me')['id']}"
    for change in ({"section": "Early"}, {"role": "ta"}, {"active": False}):
        assert "is archived" in second.instructor.refused("PATCH", user, change)
    assert "is archived" in first.admin.refused(
        "POST", f"{path}/instructors", {"name": homework.student.name}
    )
    assert second.instructor.call("PATCH", user, {"email": "new@example.edu", "role": "student"})["email"]
    assert homework.student.get(homework.path)["mine"]["score"] == 10
    assert "is archived" in first.browser(homework.student.name).open("/").text
    first.admin.call("PATCH", path, {"archived": False})
    assert homework.submit(script())["verdict"] == "accepted"


def test_a_page_leads_only_into_its_own_course_and_one_course_has_no_chooser(first, second):
    def links(page):
        found = (one.get("href") or one.get("action") or "" for _, one in page.elements)
        return {link for link in found if link.startswith("/") and not link.startswith(("/static", "/sign-"))}

    sent = second.instructor.submit(script())["id"]
    browser = first.browser(second.instructor.name)
    paths = (
        "/",
        "/problems/softmax",
        f"/submissions/{sent}",
        "/course/people",
        "/course/problems",
        "/account",
    )
    for path in paths:
        found = links(browser.open(second.prefix + path))
        assert found and all(link.startswith(second.prefix) for link in found), path
        assert f"{second.prefix}/courses" not in found
    first.user(second.instructor.name, "student")
    assert f"{second.prefix}/courses" in links(browser.open(second.prefix))
    assert {"/", f"{second.prefix}/"} <= links(browser.open("/courses"))
    assert browser.get("/course/people").status_code == 403
