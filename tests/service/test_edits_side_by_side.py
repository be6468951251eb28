"""Edits from several tabs and people at once: none is lost, and only one of two rivals wins."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.homework import Homework, staffed_course
from warpgrade.errors import UsageError
from warpgrade.service.problems.working_copies import Editing
from warpgrade.service.submissions import workspace_drafts
from warpgrade.service.submissions.workspace_drafts import Typing

NUMBERS = itertools.count()
SAVES = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["1", "2", "1\n2", "é"])), max_size=8)


@pytest.fixture(scope="module")
def course(new_storage):
    with staffed_course(None, **new_storage()) as course:
        yield course


def new_user(course, role):
    return course.service.users.add(f"{role}_{next(NUMBERS)}", role)


@settings(max_examples=30)
@given(SAVES)
def test_no_tab_destroys_anothers_draft(course, saves):
    user, drafts, seen, last = new_user(course, "student"), course.service.workspace_drafts, {}, {}
    for tab, text in saves:
        last[tab] = f"{tab}\n{text}"
        saved = drafts.save(user, "softmax", Typing(last[tab], seen.get(tab, ""), tab))
        assert saved.is_set_aside == (drafts.current(user, "softmax").text != last[tab])
        if not saved.is_set_aside:
            seen[tab] = saved.version
        assert set(last.values()) <= {one.text for one in drafts.all(user, "softmax")}


@settings(max_examples=30)
@given(SAVES)
def test_no_tab_destroys_anothers_edits_to_a_problem(course, saves):
    user, copies = new_user(course, "instructor"), course.service.working_copies
    held = dict.fromkeys("abc", copies.save(user, Editing("own", {"a.md": "At first."}), None))
    last = {}
    for tab, text in saves:
        last[tab] = {"a.md": f"{tab}\n{text}"}
        held[tab] = copies.save(
            user, Editing("own", last[tab], copy_id=held[tab].copy_id), held[tab].revision
        )
        kept = [copies.get(user, one.id).files for one in copies.all(user)]
        assert all(files in kept for files in last.values())


def test_drafts_are_bounded_and_the_current_one_is_never_dropped(course, monkeypatch):
    monkeypatch.setattr(workspace_drafts, "MAX_KEPT", 3)
    user, drafts = new_user(course, "student"), course.service.workspace_drafts
    for tab in "abcdef":
        drafts.save(user, "softmax", Typing(tab, "", tab))
    assert [one.text for one in drafts.all(user, "softmax")] == ["f", "e", "d", "a"]
    with pytest.raises(UsageError, match="limit for a draft"):
        drafts.save(user, "softmax", Typing("x" * (2**20 + 1), "", "a"))


def test_of_changes_made_at_once_to_one_revision_only_one_is_saved(course):
    homework = Homework(course)
    shown = homework.set()

    def rename(title):
        options = {"json": shown["terms"] | {"title": title}, "params": {"revision": shown["revision"]}}
        return course.instructor.request("PUT", homework.path, **options).status_code

    with ThreadPoolExecutor(6) as pool:
        statuses = dict(zip("abcdef", pool.map(rename, "abcdef"), strict=True))
    assert sorted(statuses.values()) == [200, *[409] * 5]
    assert statuses[course.ta.get(homework.path)["terms"]["title"]] == 200


def test_of_logins_added_at_once_that_differ_in_case_only_one_is_kept(course):
    with ThreadPoolExecutor(4) as pool:
        added = pool.map(
            lambda name: course.instructor.request("POST", "users", json={"name": name}).status_code,
            ("zoë", "Zoë", "ZOË", "zoe\u0308"),
        )
    assert sorted(added) == [201, 409, 409, 409]
