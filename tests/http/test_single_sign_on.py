import contextlib

import pytest
from joserfc.jwk import RSAKey

from support import provider as providers
from support.course import in_process
from support.site import browsers
from warpgrade import Settings, UsageError


def claims(name, **others):
    return {"sub": name, "email": f"{name}@example.edu", "email_verified": True, **others}


def unproven(name, **others):
    return {"sub": name, "email": f"{name}@example.edu", **others}


@pytest.fixture(scope="module")
def provider():
    with providers.running() as provider:
        yield provider


@contextlib.contextmanager
def course_of(provider, data, **settings):
    client = {"oidc_client_id": providers.CLIENT_ID, "oidc_client_secret": providers.CLIENT_SECRET}
    with (
        in_process(None, data=data, oidc_issuer=provider.url, **client, **settings) as course,
        browsers(course) as course.browser,
    ):
        course.instructor = course.user("instructor")
        for name in ("first", "second", "third", "victim"):
            course.instructor.post("users", {"name": name, "email": f"{name.title()}@example.edu"})
        yield course


@pytest.fixture(scope="module")
def course(provider, tmp_path_factory):
    with course_of(provider, tmp_path_factory.mktemp("sso")) as course:
        yield course


def sign_in(course, provider, *arguments, **options):
    provider.expect(*arguments, **options)
    browser = course.browser()
    response = browser.get("/oidc/start", next="/account")
    assert ("warpgrade_session" in browser.client.cookies) == response.is_success
    return response


def test_the_address_finds_the_account_once_and_then_the_subject_does(course, provider):
    assert "/oidc/start" in course.browser().get("/sign-in").text
    assert "Signed in as first," in sign_in(course, provider, claims("first")).text
    assert (
        "Signed in as first," in sign_in(course, provider, claims("first", email="victim@example.edu")).text
    )
    assert "another account" in sign_in(course, provider, claims("first", sub="somebody else")).text


@pytest.mark.parametrize(
    ("name", "in_token", "userinfo"),
    [
        ("okta", {}, claims("okta")),
        ("entra", {"xms_edov": True}, {}),
        ("text", {"email_verified": "true"}, {}),
    ],
)
def test_each_providers_way_to_call_an_address_verified(course, provider, name, in_token, userinfo):
    course.instructor.post("users", {"name": name, "email": f"{name}@example.edu"})
    assert f"Signed in as {name}," in sign_in(course, provider, unproven(name, **in_token), userinfo).text


def test_an_address_may_come_from_the_userinfo_endpoint(course, provider):
    assert "Signed in as second," in sign_in(course, provider, {"sub": "second"}, claims("second")).text


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"claims": claims("stranger")}, 403, "not on this course"),
        ({"claims": claims("victim", email_verified=False)}, 403, "no verified email"),
        ({"claims": claims("victim", email_verified="false")}, 403, "no verified email"),
        ({"claims": claims("victim", aud="another client")}, 403, "did not go through"),
        ({"claims": claims("victim", iss="https://other.example")}, 403, "did not go through"),
        ({"claims": claims("victim", nonce="replayed")}, 403, "did not go through"),
        ({"claims": claims("victim", exp=1)}, 403, "did not go through"),
        ({"claims": claims("victim"), "key": RSAKey.generate_key(2048)}, 403, "did not go through"),
        ({"claims": {"sub": "one"}, "userinfo": claims("victim")}, 403, "did not go through"),
        (
            {"answer": {"id_token": None, "userinfo": claims("victim", iss="a")}},
            503,
            "provider does not answer",
        ),
        ({"is_down": True}, 503, "provider does not answer"),
        ({"claims": unproven("victim")}, 403, "no verified email"),
        ({"claims": unproven("victim"), "userinfo": claims("victim", sub="one")}, 403, "did not go through"),
        ({"claims": unproven("victim"), "userinfo": claims("own", sub="victim")}, 403, "no verified email"),
        ({"claims": {"sub": "one", "preferred_username": "victim@example.edu"}}, 403, "no verified email"),
    ],
    ids=range(15),
)
def test_a_bad_answer_signs_nobody_in(course, provider, options, status, words):
    response = sign_in(course, provider, **options)
    assert (response.status_code, words in response.text) == (status, True)


def test_a_callback_works_only_in_the_browser_that_began_it(course, provider):
    provider.expect(claims("third"))
    own, other = course.browser(), course.browser()
    to_provider = own.client.get("/oidc/start", follow_redirects=False).headers["location"]
    callback = own.client.get(to_provider, follow_redirects=False).headers["location"]
    assert [browser.get(callback).status_code for browser in (other, own, own)] == [403, 200, 403]


CANVAS = "Student,ID,SIS Login ID\n" + "".join(f"Pupil {n},{n},pupil{n}\n" for n in range(1, 5))


def import_roster(course, text):
    return course.instructor.request("POST", "roster", files={"file": text}).raise_for_status().json()


def test_a_roster_with_no_addresses_warns_until_it_has_them(course, provider):
    assert "WARPGRADE_OIDC_DOMAINS" in import_roster(course, CANVAS)["warnings"][0]
    assert "not on this course" in sign_in(course, provider, claims("pupil1")).text
    assert "warnings" not in import_roster(course, "login,email\npupil1,pupil1@example.edu")
    assert "warnings" not in import_roster(course, CANVAS)
    assert "Signed in as pupil1," in sign_in(course, provider, claims("pupil1")).text


@pytest.fixture(scope="module")
def open_course(provider, tmp_path_factory):
    settings = {"oidc_enrols": True, "oidc_trusts_email": True, "oidc_domains": "Example.edu"}
    with course_of(provider, tmp_path_factory.mktemp("open"), **settings) as course:
        yield course


def test_an_open_course_enrols_students_and_one_that_is_switched_off_stays_out(open_course, provider):
    assert (
        "new@example.edu, student" in sign_in(open_course, provider, claims("new", email_verified=None)).text
    )
    (user,) = open_course.instructor.get("users", search="new@")
    open_course.instructor.call("PATCH", f"users/{user['id']}", {"active": False})
    assert "switched off" in sign_in(open_course, provider, claims("new")).text


@pytest.mark.parametrize(
    ("in_token", "userinfo"),
    [({"email_verified": False}, {}), ({"xms_edov": False}, {}), ({}, {"email_verified": "false"})],
)
def test_trust_does_not_cover_an_address_that_is_called_unverified(open_course, provider, in_token, userinfo):
    assert (
        "no verified email" in sign_in(open_course, provider, unproven("victim", **in_token), userinfo).text
    )


def test_an_address_at_the_school_finds_its_login_before_or_after_the_import(open_course, provider):
    def account_of(address):
        page = sign_in(open_course, provider, claims(address, email=address)).text
        return page.partition("Signed in as ")[2].partition(",")[0]

    assert account_of("pupil2@example.edu") == "pupil2@example.edu"
    imported = import_roster(open_course, CANVAS)
    assert (imported["updated"], len(imported["added"])) == (["pupil2@example.edu"], 3)
    assert "warnings" not in imported
    open_course.instructor.post("users", {"name": "namesake", "email": "other@example.edu"})
    strangers = [
        "pupil1@example.org",
        "pupil1@alumni.example.edu",
        "instructor@example.edu",
        "namesake@example.edu",
    ]
    assert list(map(account_of, strangers)) == strangers
    assert account_of("Pupil1@EXAMPLE.edu") == "pupil1"


def test_a_claim_may_hold_the_login(provider, tmp_path):
    settings = {"oidc_login_claim": "preferred_username", "oidc_domains": "example.edu", "oidc_enrols": True}
    with course_of(provider, tmp_path, **settings) as course:

        def as_login(login, **others):
            return sign_in(course, provider, {"sub": login, "preferred_username": login, **others}).text

        import_roster(course, CANVAS)
        assert "no login of this school" in as_login("pupil1@example.org")
        assert "no verified email" in as_login("pupil1", email_verified=False)
        assert "another account" in as_login("instructor")
        assert "Signed in as pupil1," in as_login("pupil1@example.edu")
        assert "Signed in as pupil2," in as_login("pupil2", email="pupil3@example.edu", email_verified=True)
        assert "Signed in as first," in as_login("first@example.edu")
        assert "Signed in as visitor," in as_login("visitor")
        at_userinfo = sign_in(course, provider, claims("alias"), {"preferred_username": "pupil4"})
        assert "Signed in as pupil4," in at_userinfo.text


def test_a_claim_that_users_choose_is_no_login():
    with pytest.raises(ValueError, match="cannot choose"):
        Settings(oidc_login_claim="nickname")


def test_entras_issuer_for_all_tenants_is_named_as_the_fault(provider, tmp_path, monkeypatch):
    monkeypatch.setattr(provider, "issuer", f"{provider.url}/{{tenantid}}/v2.0")
    with course_of(provider, tmp_path) as course:
        assert "TENANT-ID/v2.0" in sign_in(course, provider, claims("first")).text


def test_half_a_setting_is_refused_at_the_start(tmp_path):
    with (
        pytest.raises(UsageError, match="WARPGRADE_OIDC_CLIENT_ID"),
        in_process(None, data=tmp_path, oidc_issuer="a"),
    ):
        pass
