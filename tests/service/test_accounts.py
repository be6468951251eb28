from datetime import timedelta

import pytest
from sqlalchemy import select, update

from support.course import in_process
from warpgrade.store.tables import Token, User, now

PASSWORD = "correct horse é"


@pytest.fixture(scope="module")
def course(new_storage):
    with in_process(None, **new_storage(), public_url="https://grader.example/") as course:
        course.instructor = course.user("instructor")
        yield course


def invite(course, name):
    user = course.instructor.post("users", {"name": name})
    return user["id"], course.instructor.post(f"users/{user['id']}/link")["url"]


def join(course, link, password=PASSWORD):
    return course.as_token(course.nobody.post("join", {"link": link, "password": password})["token"])


def expire(course, user_id):
    with course.service.database.writing() as session:
        session.execute(
            update(Token).where(Token.account_id == user_id).values(expires_at=now() - timedelta(seconds=1))
        )


def test_an_invitation_works_once_and_sets_a_password(course):
    user_id, link = invite(course, "Zoë'); --")
    assert link.startswith("https://grader.example/join/")
    assert course.as_token(link.rpartition("/")[2]).refused("GET", "me").startswith("401")
    assert "10 to 256" in course.nobody.refused("POST", "join", {"link": link, "password": "short"})
    assert join(course, link).get("me")["has_joined"]
    assert course.nobody.refused("POST", "join", {"link": link, "password": PASSWORD}).startswith(
        "404 This link has been used"
    )
    token = course.nobody.post("sign-in", {"name": "ZOE\u0308'); --", "password": "correct horse e\u0301"})[
        "token"
    ]
    assert course.as_token(token).get("me")["id"] == user_id
    with course.service.database.reading() as session:
        assert session.get(User, user_id).account.password_hash.startswith("$argon2id$")
        assert token not in str(session.execute(select(Token.__table__)).all())


def test_a_link_expires_and_a_new_one_replaces_it(course):
    user_id, first = invite(course, "late")
    second = course.instructor.post(f"users/{user_id}/link")["url"]
    assert course.nobody.refused("POST", "join", {"link": first, "password": PASSWORD}).startswith("404")
    expire(course, user_id)
    assert course.nobody.refused("POST", "join", {"link": second, "password": PASSWORD}).startswith("404")


def test_a_reset_shuts_out_whoever_had_the_account(course):
    user_id, link = invite(course, "robbed")
    thief = join(course, link)
    owner = join(course, course.instructor.post(f"users/{user_id}/link")["url"], "another password")
    assert thief.refused("GET", "me").startswith("401")
    assert owner.refused("PUT", "me/password", {"old": PASSWORD, "new": "a third password"}).startswith("401")
    owner.call("PUT", "me/password", {"old": "another password", "new": "a third password"})
    assert (
        course.nobody.post("sign-in", {"name": "robbed", "password": "a third password"})["user_id"]
        == user_id
    )


def test_guessing_is_braked_and_does_not_tell_who_exists(course):
    join(course, invite(course, "target")[1])

    def guess(name, password="wrong password", address="192.0.2.1"):
        asked = {"name": name, "password": password}
        return course.client.post("/api/v1/sign-in", json=asked, headers={"X-Forwarded-For": address})

    assert guess("nobody").json() == guess("instructor", "").json() == guess("target").json()
    assert [guess("Target").status_code for _ in range(10)] == [401] * 9 + [429]
    assert guess("target", PASSWORD).headers["Retry-After"] == "600"
    assert guess("target", PASSWORD, address="192.0.2.2").status_code == 201


def test_tokens_are_revoked_by_their_owner_or_an_instructor_and_expire(course):
    student, other = course.user("student_keys"), course.user("student_other")
    first, second, third = (student.post("tokens", {"label": "laptop", "days": 1}) for _ in range(3))
    assert other.refused("DELETE", f"tokens/{first['id']}").startswith("404")
    assert course.as_token(first["token"]).refused("POST", "tokens", {}).startswith("403")
    student.call("DELETE", f"tokens/{first['id']}")
    course.instructor.call("DELETE", f"tokens/{second['id']}")
    assert [token["label"] for token in student.get("tokens")] == ["", "laptop"]
    assert "token" not in student.get("tokens")[0]
    expire(course, third["user_id"])
    assert {course.as_token(one["token"]).refused("GET", "me")[:3] for one in (first, second, third)} == {
        "401"
    }


def test_an_account_that_is_switched_off_has_no_way_in(course):
    user_id, link = invite(course, "leaver")
    leaver = join(course, link)
    course.instructor.call("PATCH", f"users/{user_id}", {"active": False})
    assert leaver.refused("GET", "me").startswith("401")
    assert course.nobody.refused("POST", "sign-in", {"name": "leaver", "password": PASSWORD}).startswith(
        "401"
    )
    assert course.instructor.refused("POST", f"users/{user_id}/link").startswith("409")


@pytest.mark.parametrize("change", [{"role": "ta"}, {"active": False}])
def test_the_last_instructor_stays(course, change):
    me = course.instructor.get("me")
    assert "without an instructor" in course.instructor.refused("PATCH", f"users/{me['id']}", change)
    assert course.instructor.get("me") == me


def test_a_roster_is_imported_whole_or_not_at_all(course):
    def load(text):
        return course.instructor.request("POST", "roster", files={"file": text.encode("utf-8-sig")})

    course.user("s1", "ta")
    assert load("Login;Name;E-mail\nS1;Één;s1@example.org\ns2;Two;s2@example.org\n").json()["added"] == ["s2"]
    (one,) = course.instructor.get("users", search="s1@")
    assert (one["name"], one["role"], one["display_name"]) == ("s1", "ta", "Één")
    clash = load("login,email\ns3,s3@example.org\ns1,s2@example.org\n")
    assert (clash.status_code, "s1 and s2" in clash.text, course.instructor.get("users", search="s3")) == (
        409,
        True,
        [],
    )
    again = load("email,name\ns2@example.org,Two\n").json()
    assert (again["added"], again["unchanged"]) == ([], 1)
    assert "s2" in [link["user"] for link in course.instructor.post("roster/invitations")]
    assert course.instructor.post("roster/invitations") == course.instructor.get("users", search="%") == []
