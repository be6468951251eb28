"""Registration, keys, the picker and launches, against the mocks."""

import base64
import time

import pytest
from joserfc.jwk import OctKey, RSAKey

from support import lms as mocks
from support.homework import in_hours
from support.lms import LTI, ROLES
from support.lms_term import Term, login_of, new_course
from support.site import HOSTILE, Page
from warpgrade.lti import client
from warpgrade.service.lms import launches

pytestmark = pytest.mark.thorough("postgres*")  # test_marks_sent.py runs the main path on both

OTHER_KEY = RSAKey.generate_key(2048, {"kid": "first"})


@pytest.fixture(scope="module")
def moodle(server):
    with mocks.running("moodle", server.url) as lms:
        lms.enrol("ada", name="Ada")
        yield (term := Term(server, lms))
        term.close()


@pytest.mark.parametrize("kind", ["canvas", "moodle"])
def test_one_pasted_address_registers_a_platform_once(server, kind):
    with mocks.running(kind, server.url) as lms:
        lms.interfere = lambda path: (503, "Upgrading") if path == "/registrations" else None
        address, failed = lms.register(admin := server.browser("instructor_admin"), trusts_email="on")
        assert "answered 503: Upgrading" in failed.text
        lms.interfere = lambda path: None
        done = admin.client.get(failed.url)
        assert (
            "data-closes-itself" in done.text
            and "frame-ancestors *" in done.headers["content-security-policy"]
        )
        stored = server.admin.get("lms/platforms")[-1]
        assert (stored["issuer"], stored["client_id"], stored["trusts_email"]) == (
            lms.issuer,
            lms.client_id,
            True,
        )
        assert stored["deployments"] == ["1"] * (kind == "moodle")
        tool = lms.description[f"{LTI}-tool-configuration"]
        assert ("placements" in tool["messages"][0], "public" in tool.values()) == (kind == "canvas",) * 2
        fetched = len(lms.requests)
        for url in (failed.url, str(failed.url).replace(address, address[:-4] + "0000")):
            assert "has been used, or has expired" in admin.client.get(url).text
        assert len(lms.requests) == fetched


def test_a_platform_needs_https_and_a_client_id_of_its_own(server):
    by_hand = mocks.platform_by_hand("typed")
    for url in (
        "http://lms.example/token",
        "javascript:alert(1)",
        "https://a@lms.example",
        "https://a:b",
        "",
    ):
        assert server.admin.refused("POST", "lms/platforms", by_hand | {"token_url": url}).startswith(
            "422 token_url"
        )
    server.admin.post("lms/platforms", by_hand)
    assert "registered already" in server.admin.refused("POST", "lms/platforms", by_hand)


def test_a_key_is_published_before_it_signs_and_after(server, moodle):
    def published():
        keys = server.client.get("/lti/jwks.json").json()["keys"]
        assert all(one.keys() == {"kty", "n", "e", "kid", "alg", "use"} for one in keys)
        return {one["kid"] for one in keys}

    def signer():
        picked = moodle.pick(moodle.lms.launch(moodle.frame, "teacher", picks=True), cancels="yes")
        return moodle.lms.ours(Page(picked.text).value("JWT")).header["kid"]

    before, first = published(), signer()
    server.admin.post("lms/keys")
    assert signer() in before - {first} and first in published()
    server.admin.post("lms/keys")
    assert first not in (before := published()) and len(before) == 3
    server.admin.post("lms/keys", replaces_all=True)
    assert signer() in published() and not published() & before


def test_the_platforms_new_key_is_fetched_but_not_for_every_stranger(server, moodle, monkeypatch):
    lms, browser, new = (
        moodle.lms,
        server.browser(),
        RSAKey.import_key(OTHER_KEY.as_pem(True), {"kid": "second"}),
    )
    monkeypatch.setattr(client, "_KEYS_REST_SECONDS", 600)
    fetched = lms.requests.count("/keys")
    assert {lms.launch(browser, "ada", key=new).status_code for _ in range(3)} == {403}
    assert lms.requests.count("/keys") == fetched
    monkeypatch.setattr(client, "_KEYS_REST_SECONDS", 0)
    lms.keys.insert(0, new)
    assert lms.launch(browser, "ada", key=new).status_code == 200


def test_a_link_has_its_column_and_leads_each_role_to_its_page(server, moodle):
    slug, prefix = moodle.homework.slug, moodle.course.prefix
    (item,) = moodle.items
    assert (item["custom"], item["lineItem"]["scoreMaximum"]) == ({"assignment": slug}, 10)
    assert moodle.arrive("ada").url.raw_path.decode() == f"{prefix}/problems/{slug}?assignment={slug}"
    assert (
        moodle.arrive("teacher", browser := server.browser()).url.path
        == f"{prefix}/course/assignments/{slug}"
    )
    assert login_of(browser) == moodle.staff.name
    assert [name for name in browser.client.cookies if "launch" in name] == []
    moodle.homework.set("later", opens_at=in_hours(0.5), title="A secret")
    early = moodle.lms.launch(server.browser(), "ada", "later")
    assert (early.url.path, "not opened yet" in early.text, "A secret" in early.text) == (
        f"{prefix}/",
        True,
        False,
    )


FAULTS = {
    "another key": ({"key": OTHER_KEY}, "could not be shown", "signature does not hold"),
    "a shared secret": (
        {"key": OctKey.import_key(b"0" * 32, {"kid": "first"})},
        "could not be shown",
        "signature",
    ),
    "nonce": ({"nonce": "another"}, "could not be shown", "nonce is not that of its state"),
    "expired": ({"exp": 1_000_000}, "has expired", "it expired"),
    "no end": ({"exp": None}, "did not say all", "exp: Field required"),
    "ahead": ({"iat": time.time() + 86_400}, "clocks", "s ahead"),
    "issuer": ({"iss": "https://other.example"}, "not meant for this server", "its issuer"),
    "audience": ({"aud": ["other"]}, "not meant for this server", "its audience"),
    "party": ({"azp": "other"}, "not meant for this server", "authorised party"),
    "deployment": ({f"{LTI}/claim/deployment_id": "2"}, "not meant for this server", "deployment '2'"),
    "target": ({f"{LTI}/claim/target_link_uri": "https://other.example/"}, "not meant for", "its target"),
    "version": ({f"{LTI}/claim/version": "1.1"}, "did not say all", "version"),
    "anonymous": ({"sub": None}, "did not say all", "sub: Field required"),
    "another course": ({f"{LTI}/claim/context": {"id": "8"}}, "is not connected", "context '8'"),
    "observer": ({f"{LTI}/claim/roles": ROLES["observer"]}, "students, TAs and instructors", "Mentor"),
}


def assert_refused(browser, answer, caplog, message, cause):
    assert (answer.status_code, message in Page(answer.text).text) == (403, True), answer.text
    assert any(one.startswith("A launch was refused") and cause in one for one in caplog.messages), (
        caplog.messages
    )
    assert "warpgrade_session" not in browser.client.cookies


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_launch_is_refused_with_a_message_and_its_cause_in_the_log(server, moodle, caplog, fault):
    changes, *words = FAULTS[fault]
    options, browser = changes if "key" in changes else {"changes": changes}, server.browser()
    assert_refused(browser, moodle.lms.launch(browser, "ada", **options), caplog, *words)


def test_a_launch_works_once_in_time_and_in_the_browser_that_began_it(server, moodle, caplog, monkeypatch):
    def post(browser, form):
        return browser.client.post("/lti/launch", data=form)

    own, other = server.browser(), server.browser()
    assert_refused(
        other, post(other, moodle.lms.signed(own, "ada")), caplog, "another browser", "lacks the cookie"
    )
    form = moodle.lms.signed(own, "ada")
    other.client.cookies = dict(own.client.cookies)
    arrival = post(own, form).raise_for_status().history[1].url
    assert_refused(other, post(other, form), caplog, "used already", "nonce has been used")
    assert_refused(other, other.get(arrival), caplog, "has been used", "pass is spent")
    form = moodle.lms.signed(other, "ada")
    unsigned = (
        base64.urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=")
        + f".{form['id_token'].split('.')[1]}."
    )
    assert_refused(
        other, post(other, form | {"id_token": unsigned}), caplog, "could not be shown", "signature"
    )
    assert_refused(
        other, post(other, form | {"state": "é"}), caplog, "did not begin here", "state is not ours"
    )
    assert_refused(
        other, post(other, {"error": "login_required"}), caplog, "did not sign you in", "login_required"
    )
    assert_refused(other, other.get("/lti/login", iss="other"), caplog, "not registered", "issuer 'other'")
    monkeypatch.setattr(launches, "_STATE_SECONDS", -1)
    assert_refused(other, post(other, form), caplog, "has expired", "state has expired")


def test_what_an_lms_posts_leaves_the_forms_of_open_pages_good(server, moodle):
    """It comes without the cookie that holds their token, so a new one would replace that."""
    browser = server.browser()
    for form in (moodle.lms.signed(browser, "ada"), moodle.lms.signed(browser, "teacher", picks=True), {}):
        answer = server.client.post("/lti/launch", data=form, headers={"Accept": "text/html"})
        assert "set-cookie" not in answer.headers


def test_only_staff_pick_and_only_an_instructors_code_connects(server, term):
    one = term()
    lms, first = one.lms, one.course
    assert "Only a course's instructors" in Page(lms.launch(one.frame, lms.enrol("s"), picks=True).text).text
    picker = lms.launch(one.frame, lms.enrol("t", "ta"), picks=True)
    assert "Choose an assignment" in one.pick(picker).text
    assert "no longer there" in one.pick(picker, assignment="other").text
    lms.context, one.course = "8", new_course(server)
    assert "An instructor must connect" in lms.launch(one.frame, "t", picks=True).text
    assert "code is wrong" in one.connect(code="0" * 32).text
    assert "code is wrong" in one.connect(course=one.course.slug).text  # which they do not teach
    one.course.user(first.instructor.name, "instructor")
    assert one.course.homework.slug in one.connect(course=one.course.slug).text
    lms.context, code = "9", one.code()
    assert "Assignments of" in one.connect(code=f" {code.upper()}\n").text
    lms.context = "10"
    assert "code is wrong" in one.connect(code=code).text


def test_an_lmss_text_stays_text(server, moodle):
    changes = {f"{LTI}/claim/context": {"id": moodle.lms.context, "title": HOSTILE + "\0"}}
    moodle.lms.enrol("hostile", name=HOSTILE + "\0", email="a\0@b")
    pages = [moodle.lms.launch(server.browser(moodle.course.ta.name), "hostile", changes=changes)]
    pages += [moodle.lms.launch(server.browser(), "hostile", changes=changes), moodle.press("/code")]
    pages += [moodle.frame.get("/lti/login", iss=moodle.lms.issuer, login_hint=HOSTILE)]
    assert [(one.status_code, Page(one.text).live_markup()) for one in pages] == [(200, [])] * 4
    assert all(HOSTILE in Page(one.text).text for one in pages[:3])
