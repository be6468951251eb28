"""What every form gets: it is acted on once, and only for the user whom it was made for."""

import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from support.course import in_process
from support.site import Page, browsers
from warpgrade.errors import ConflictError
from warpgrade.service.identity import sent_forms
from warpgrade.store.tables import SentForm, now

TOKENS = "/account/tokens"


@pytest.fixture(scope="module")
def course(new_storage):
    storage = new_storage()
    with (
        in_process(None, **storage) as course,
        in_process(None, **storage) as course.twin,
        browsers(course) as course.browser,
    ):
        yield course


def token_form(course, name):
    person, browser = course.user(name), course.browser(name)
    return person, browser, browser.open("/account").form(TOKENS) | {"label": "My own label"}


def test_a_form_sent_at_once_to_two_servers_acts_once_and_leaves_its_secret_unreadable(course):
    person, browser, form = token_form(course, "student_hasty")
    with ThreadPoolExecutor(6) as pool:
        answers = list(
            pool.map(lambda url: browser.post(url + TOKENS, **form), [course.url, course.twin.url] * 3)
        )
    assert len({answer.raise_for_status().text for answer in answers}) == 1
    assert [one["label"] for one in person.get("tokens")] == ["", "My own label"]
    token = re.search(r"wg_[\w-]+", answers[0].text)[0]
    assert course.as_token(token).get("me")["name"] == "student_hasty"
    with course.service.database.reading() as session:
        (kept,) = session.scalars(select(SentForm).where(SentForm.account_id == person.get("me")["id"]))
    assert token.encode() not in kept.answer
    with pytest.raises(zlib.error):
        zlib.decompress(kept.answer[12:])


def test_other_contents_or_a_fresh_page_make_a_new_request(course):
    person, browser, form = token_form(course, "student_busy")
    fresh = browser.open("/account").form(TOKENS) | {"label": "My own label"}
    for fields in (form, form | {"label": "Another"}, fresh, form):
        browser.post(TOKENS, **fields).raise_for_status()
    assert len(person.get("tokens")) == 1 + 3


def test_a_form_made_for_another_user_is_refused_with_its_text_even_after_it_was_answered(course):
    _, browser, form = token_form(course, "student_first")
    browser.post(TOKENS, **form).raise_for_status()
    second = course.user("student_second")
    browser.sign_in_as("student_second")
    refused = browser.post(TOKENS, **form)
    assert (refused.status_code, Page(refused.text).value("rescued")) == (409, "My own label")
    assert "student_second has signed in since" in refused.text
    assert "wg_" not in refused.text
    assert len(second.get("tokens")) == 1


def test_a_refused_form_may_be_sent_again(course):
    person, browser, form = token_form(course, "student_full")
    held = [person.post("tokens", {})["id"] for _ in range(49)]
    assert browser.post(TOKENS, **form).status_code == 409
    person.call("DELETE", f"tokens/{held[0]}")
    assert "wg_" in browser.post(TOKENS, **form).text


def test_a_form_whose_server_died_is_not_acted_on_again(course):
    person, browser, form = token_form(course, "student_unlucky")
    browser.post(TOKENS, **form)
    with course.service.database.writing() as session:
        theirs = update(SentForm).where(SentForm.account_id == person.get("me")["id"])
        session.execute(theirs.values(answer=None, created_at=now() - timedelta(minutes=2)))
    again = browser.post(TOKENS, **form)
    assert (again.status_code, "may have taken effect" in again.text) == (409, True)
    assert len(person.get("tokens")) == 2


def test_what_is_kept_for_a_user_is_bounded(course, monkeypatch):
    monkeypatch.setattr(sent_forms, "MAX_KEPT", 3)
    monkeypatch.setattr(sent_forms, "MAX_KEPT_BYTES", 100)
    kept, names = course.service.deployment.sent_forms, [b"a", b"b", b"c", b"d"]
    for name in names:
        assert kept.claim(name, 999) is None
        kept.keep(name, name)
    assert [kept.claim(name, 999) for name in (b"d", b"c", b"a")] == [b"d", b"c", None]
    with pytest.raises(ConflictError, match="answer to it was lost"):
        kept.claim(b"b", 999)
