import contextlib

import pytest
from joserfc.jwk import RSAKey

from support import provider as providers
from support.course import in_process
from support.site import browsers
from warpgrade import UsageError


def claims(name, **others):
    return {"sub": name, "email": f"{name}@example.edu", "email_verified": True, **others}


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
    ],
    ids=range(11),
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


def test_an_open_course_enrols_students_and_one_that_is_switched_off_stays_out(provider, tmp_path):
    with course_of(provider, tmp_path, oidc_enrols=True, oidc_trusts_email=True) as course:
        assert (
            "new@example.edu, student" in sign_in(course, provider, claims("new", email_verified=None)).text
        )
        (user,) = course.instructor.get("users", search="new@")
        course.instructor.call("PATCH", f"users/{user['id']}", {"active": False})
        assert "switched off" in sign_in(course, provider, claims("new")).text


def test_half_a_setting_is_refused_at_the_start(tmp_path):
    with (
        pytest.raises(UsageError, match="WARPGRADE_OIDC_CLIENT_ID"),
        in_process(None, data=tmp_path, oidc_issuer="a"),
    ):
        pass
