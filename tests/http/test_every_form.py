"""Every form, as its page has it: sent twice, from a page that has gone stale, and after somebody else has signed in."""

import uuid
from dataclasses import dataclass, field

import pytest
from fastapi.routing import iter_route_contexts
from sqlalchemy import select

from support.deployment import script
from support.homework import PDF, RUBRIC, Homework, staffed_course
from support.lms import FROM_AN_LMS, arriving, platform_by_hand, stored_connection
from support.site import Page, browsers
from support.submissions import problem
from warpgrade.http.site import create_site
from warpgrade.problems.archive import pack
from warpgrade.store.tables import ProblemCheck, Row

PASSWORD = {"password": "a long password", "repeated": "a long password"}
OTHER_PASSWORD = dict.fromkeys(PASSWORD, "another long password")
WORKSHEET = "Identifier,Full name,Grade,Maximum Grade,Last modified (grade)\nParticipant 1,Nobody,,10,-\n"
# Scripts send these, with no form of their own. The browser tests have the two that store anything.
BY_SCRIPTS = {"/source", "/course/preview", "/problems/{slug}/draft", "/course/problems/{slug}/autosave"}
FORMS = {}


@dataclass
class Form:
    """What the stale page does is one of:

    refused: it changes nothing, says why, and hands back what was typed.
    idle: it changes nothing, since what it asks for is so already.
    adds: it is a request of its own, and leaves all that was there.
    replaces: it opens a session, makes a link, or sets a time, in place of the last.
    """

    page: str
    action: str
    stale: str
    typed: dict = field(default_factory=dict)
    typed_stale: dict | None = None  # by default, the same
    file: bytes | str | None = None
    user: str | None = "instructor"
    stores: bool = True
    cookies: dict = field(default_factory=dict)
    meanwhile: object = None  # happens between the form's sending and the stale page's


def form_for(route):
    return lambda make: FORMS.setdefault(route, make)


@pytest.fixture(scope="module")
def course(new_storage):
    """With no worker, so that only a form changes anything."""
    with staffed_course(None, **new_storage()) as course, browsers(course) as course.browser:
        course.service.deployment.lms.dispatching.close()
        course.service.deployment.accounts.set_admin(course.user("instructor_other").name, True)
        yield course


def stored(course):
    tables = (
        table for name, table in Row.metadata.tables.items() if name not in ("sent_forms", "sign_in_attempts")
    )
    with course.service.database.reading() as session:
        return {
            (table.name, *map(str, row))
            for table in tables
            for row in session.execute(
                select(*(column for column in table.c if column.name != "workflow_id"))
            )
        }


def user_of(one):
    return one.course.service.users.named(one.student.name)


def link_of(one):
    return one.course.service.deployment.credentials.link_for(user_of(one).account).path


def with_password(one):
    one.course.nobody.post("join", {"link": link_of(one), "password": PASSWORD["password"]})


def passed_check(one, statement):
    files, live = (
        problem().files | {"statement.md": statement},
        one.course.instructor.get(f"problems/{one.slug}"),
    )
    check = ProblemCheck(
        id=uuid.uuid4().hex, slug=one.slug, files=files, status="done", publishes=False, user_id=1
    )
    check.check, check.base_version_id = {"slug": one.slug, "device": "sim", "passed": True}, live["version"]
    with one.course.service.database.writing() as session:
        session.add(check)
    return check.id


def waiting_check(one):
    upload = {"file": pack(one.slug, problem().files)}
    return one.course.instructor.request("POST", f"problems/{one.slug}/drafts", files=upload).json()["id"]


def attempt(one):
    one.set()
    return one.submit(script(), wait=0)["id"]


@form_for("/sign-in")
def _(one):
    with_password(one)
    return Form("/sign-in", "/sign-in", "replaces", {"name": one.student.name, **PASSWORD}, user=None)


@form_for("/sign-out")
def _(one):
    return Form("/account", "/sign-out", "idle", user=one.student.name)


@form_for("/join/{secret}")
def _(one):
    return Form(link := link_of(one), link, "refused", PASSWORD, OTHER_PASSWORD, user=None)


@form_for("/account/password")
def _(one):
    with_password(one)
    typed = {"old": PASSWORD["password"], **OTHER_PASSWORD}
    return Form("/account", "/account/password", "refused", typed, user=one.student.name)


@form_for("/account/name")
def _(one):
    return Form("/account", "/account/name", "idle", {"shows_name": "on"}, user=one.student.name)


@form_for("/account/tokens")
def _(one):
    return Form(
        "/account", "/account/tokens", "adds", {"label": "One"}, {"label": "Two"}, user=one.student.name
    )


@form_for("/account/tokens/{token_id}/revoke")
def _(one):
    action = f"/account/tokens/{one.student.post('tokens', {'label': 'Old'})['id']}/revoke"
    return Form(
        "/account", action, "idle", user=one.student.name, meanwhile=lambda: one.student.post("tokens", {})
    )


@form_for("/problems/{slug}")
def _(one):
    one.set(max_attempts=3)
    return Form(
        page := f"/problems/{one.slug}", page, "idle", {"source": "{}", "mode": "full"}, user=one.student.name
    )


@form_for("/submissions/{submission_id}/return")
def _(one):
    page = f"/submissions/{(sent := attempt(one))}"
    undo = lambda: one.course.ta.post(f"submissions/{sent}/reinstate", {"reason": "It was the right file"})  # noqa: E731
    return Form(page, f"{page}/return", "refused", {"reason": "Wrong file"}, meanwhile=undo)


@form_for("/submissions/{submission_id}/reinstate")
def _(one):
    one.course.ta.post(f"submissions/{(sent := attempt(one))}/return", {"reason": "Wrong file"})
    return Form(f"/submissions/{sent}", f"/submissions/{sent}/reinstate", "idle", {"reason": "A slip"})


@form_for("/course/new-assignment")
def _(one):
    typed = {"short_name": one.slug, "title": "First", "problem": one.slug, "due_at": "2199-01-01T12:00"}
    return Form(page := "/course/new-assignment", page, "refused", typed, typed | {"title": "Second"})


@form_for("/course/assignments/{slug}/edit")
def _(one):
    one.set()
    return Form(
        page := f"/course/{one.path}/edit", page, "refused", {"title": "First"}, {"max_attempts": "77"}
    )


@form_for("/course/assignments/{slug}/delete")
def _(one):
    one.set()
    return Form(
        page := f"/course/{one.path}", f"{page}/delete", "refused", meanwhile=lambda: one.set(title="Anew")
    )


@form_for("/course/assignments/{slug}/extensions")
def _(one):
    one.set()
    typed = {"user": one.student.name, "reason": "Ill", "due_at": "2199-01-01T12:00"}
    return Form(
        page := f"/course/{one.path}",
        f"{page}/extensions",
        "refused",
        typed,
        typed | {"due_at": "2198-01-01T12:00"},
    )


@form_for("/course/assignments/{slug}/overrides")
def _(one):
    one.set()
    typed = {"user": one.student.name, "reason": "Agreed", "score": "5"}
    return Form(
        page := f"/course/{one.path}", f"{page}/overrides", "refused", typed, typed | {"score": "7.25"}
    )


def to_mark(one):
    one.set(rubric=RUBRIC, write_up=True)
    one.hand_in("A write-up.")
    return f"/course/{one.path}"


@form_for("/assignments/{slug}")
def _(one):
    to_mark(one)
    return Form(page := f"/{one.path}", page, "idle", file=PDF, user=one.student.name)


@form_for("/course/assignments/{slug}/turns")
def _(one):
    return Form(f"{(path := to_mark(one))}/marking", f"{path}/turns", "replaces")


@form_for("/course/assignments/{slug}/sheets/{user_id}")
def _(one):
    to_mark(one)
    typed = {"score-clarity": "3", "feedback": "First"}
    return Form(
        page := f"/course/{one.sheet}",
        page,
        "refused",
        typed,
        {"score-clarity": "2.25", "feedback": "Second"},
    )


@form_for("/course/assignments/{slug}/marks-release")
def _(one):
    one.set()
    return Form(f"/course/{one.path}/marking", f"/course/{one.path}/marks-release", "idle")


@form_for("/submissions/{submission_id}/comments")
def _(one):
    typed = {"line": "1", "comment": "First"}
    return Form(
        page := f"/submissions/{attempt(one)}",
        f"{page}/comments",
        "adds",
        typed,
        typed | {"comment": "Second"},
    )


@form_for("/submissions/{submission_id}/comments/remove")
def _(one):
    def comment():
        return one.course.ta.post(f"{page[1:]}/comments", {"line": 1, "text": "A slip"})["id"]

    page = f"/submissions/{attempt(one)}"
    return Form(page, f"{page}/comments/remove", "idle", {"comment_id": comment()}, meanwhile=comment)


@form_for("/course/problems")
def _(one):
    return Form(page := "/course/problems", page, "idle", file=pack(one.slug, problem().files))


@form_for("/course/problems/{slug}")
def _(one):
    return Form(
        page := f"/course/problems/{one.slug}", page, "refused", {"practice": "on"}, {"leaderboard": "on"}
    )


@form_for("/course/problems/{slug}/retire")
def _(one):
    return Form(page := f"/course/problems/{one.slug}", f"{page}/retire", "idle")


@form_for("/course/problems/{slug}/versions/{version_id}")
def _(one):
    page, first = f"/course/problems/{one.slug}", one.course.instructor.get(f"problems/{one.slug}")["version"]
    one.publish(**{"statement.md": "Second."})
    return Form(
        page,
        f"{page}/versions/{first}",
        "refused",
        meanwhile=lambda: one.publish(**{"statement.md": "Third."}),
    )


@form_for("/course/problems/{slug}/edit")
def _(one):
    page = f"/course/problems/{one.slug}/edit"
    return Form(page, page, "adds", {"new_path": "one.md", "check": "yes"}, {"new_path": "two.md"})


@form_for("/course/edits/{copy_id}/discard")
def _(one):
    saved = one.course.browser("instructor").post(
        f"/course/problems/{one.slug}/autosave", path="a.md", text="A"
    )
    return Form("/course/problems", f"/course/edits/{saved.json()['copy']}/discard", "idle")


@form_for("/course/drafts/{draft_id}/publish")
def _(one):
    """Its page is the question that a Publish over somebody else's version leads to."""
    action = f"/course/drafts/{passed_check(one, 'Mine.')}/publish"
    one.publish(**{"statement.md": "Theirs."})
    return Form(action, action, "refused", meanwhile=lambda: one.publish(**{"statement.md": "Theirs again."}))


@form_for("/course/drafts/{draft_id}/cancel")
def _(one):
    return Form(page := f"/course/drafts/{waiting_check(one)}", f"{page}/cancel", "idle")


@form_for("/course/drafts/{draft_id}/discard")
def _(one):
    return Form("/course/problems", f"/course/drafts/{passed_check(one, 'Mine.')}/discard", "idle")


@form_for("/course/problems/{slug}/rejudges")
def _(one):
    attempt(one)
    return Form(page := f"/course/problems/{one.slug}", f"{page}/rejudges", "refused")


@form_for("/course/rejudges/{rejudge_id}/apply")
def _(one):
    page = "/course/rejudges/" + one.course.instructor.post(f"problems/{one.slug}/rejudges")["id"]
    return Form(page, f"{page}/apply", "idle")


@form_for("/course/rejudges/{rejudge_id}/discard")
def _(one):
    page = "/course/rejudges/" + one.course.instructor.post(f"problems/{one.slug}/rejudges")["id"]
    return Form(page, f"{page}/discard", "refused")


@form_for("/course/people")
def _(one):
    return Form(page := "/course/people", page, "refused", {"name": one.slug}, {"name": one.slug.upper()})


@form_for("/course/roster")
def _(one):
    return Form("/course/people", "/course/roster", "idle", file=f"login\n{one.slug}\n")


@form_for("/course/invitations")
def _(one):
    return Form("/course/people", "/course/invitations", "refused")


@form_for("/course/invitations/again")
def _(one):
    return Form("/course/people", "/course/invitations/again", "refused")


@form_for("/course/people/{user_id}")
def _(one):
    return Form(
        page := f"/course/people/{user_of(one).id}",
        page,
        "refused",
        {"display_name": "One"},
        {"email": "a@b.example"},
    )


@form_for("/course/people/{user_id}/link")
def _(one):
    return Form(page := f"/course/people/{user_of(one).id}", f"{page}/link", "refused")


@form_for("/course/people/{user_id}/merge")
def _(one):
    into = one.course.user(f"student_twin_{one.slug}").name
    return Form(page := f"/course/people/{user_of(one).id}", f"{page}/merge", "refused", {"into": into})


@form_for("/course/gradebook/moodle")
def _(one):
    one.set()
    typed = {"assignment": one.slug, "skips_unmatched": "on"}
    return Form(page := "/course/gradebook/moodle", page, "idle", typed, file=WORKSHEET, stores=False)


def new_course(one):
    return "/courses/" + one.course.instructor.post("courses", {"title": one.slug})["slug"]


@form_for("/courses")
def _(one):
    return Form("/courses", "/courses", "refused", {"title": one.slug}, {"title": one.slug.upper()})


@form_for("/courses/{course}")
def _(one):
    return Form(page := new_course(one), page, "refused", {"title": "First"}, {"title": "Second"})


@form_for("/courses/{course}/archive")
def _(one):
    return Form(page := new_course(one), f"{page}/archive", "idle")


@form_for("/courses/{course}/instructors")
def _(one):
    return Form(page := new_course(one), f"{page}/instructors", "idle", {"name": one.student.name})


@form_for("/courses/{course}/copies")
def _(one):
    typed = {"title": f"{one.slug} again", "shift_days": "364"}
    return Form(page := new_course(one), f"{page}/copies", "refused", typed, typed | {"shift_days": "371"})


@form_for("/course-imports")
def _(one):
    export = one.course.instructor.get(f"{new_course(one)[1:]}/export")
    return Form("/courses", "/course-imports", "refused", {"title": f"{one.slug} moved"}, file=export)


@form_for("/courses/{course}/erase")
def _(one):
    return Form(page := new_course(one), f"{page}/erase", "refused")


@form_for("/course/people/{user_id}/erase")
def _(one):
    return Form(page := f"/course/people/{user_of(one).id}", f"{page}/erase", "refused")


@form_for("/accounts/link")
def _(one):
    return Form("/courses", "/accounts/link", "replaces", {"name": one.student.name})


@form_for("/administrators")
def _(one):
    return Form("/courses", "/administrators", "idle", {"name": one.student.name})


@form_for("/submissions/{submission_id}/debugger")
def _(one):
    path = f"/submissions/{attempt(one)}/debugger"
    return Form(path, path, "idle", {"shape": "M=2"}, user=one.student.name)


def connection_of(one):
    one.set()
    return stored_connection(one.course, one.slug)


@form_for("/lms/invitations")
def _(one):
    return Form("/lms", "/lms/invitations", "adds", {"title": "One"}, {"title": "Two"})


@form_for("/lms/keys")
def _(one):
    return Form("/lms", "/lms/keys", "refused")


@form_for("/lms/platforms")
def _(one):
    return Form(
        "/lms", "/lms/platforms", "refused", typed := platform_by_hand(one.slug), typed | {"title": "Twin"}
    )


@form_for("/lms/platforms/{platform_id}")
def _(one):
    page = f"/lms/platforms/{connection_of(one)['platform_id']}"
    return Form(page, page, "refused", {"title": "First"}, {"deployments": "second"})


@form_for("/lms/platforms/{platform_id}/remove")
def _(one):
    return Form(page := f"/lms/platforms/{connection_of(one)['platform_id']}", f"{page}/remove", "refused")


@form_for("/course/lms/code")
def _(one):
    connection_of(one)
    return Form("/course/lms", "/course/lms/code", "adds")


@form_for("/course/lms/{connection_id}/sync")
def _(one):
    return Form("/course/lms", "/course/lms/{connection_id}/sync".format(**connection_of(one)), "replaces")


@form_for("/course/lms/{connection_id}/columns/{column_id}/forget")
def _(one):
    action = "/course/lms/{connection_id}/columns/{column_id}/forget".format(**connection_of(one))
    return Form("/course/lms", action, "idle")


@form_for("/course/lms/{connection_id}/disconnect")
def _(one):
    return Form("/course/lms", "/course/lms/{connection_id}/disconnect".format(**connection_of(one)), "idle")


@form_for("/course/people/{user_id}/untie")
def _(one):
    page, cookies = arriving(one.course, connection_of(one)["platform_id"])
    (browser := one.course.browser(one.student.name)).client.cookies.update(cookies)
    browser.post(page, is_mine="yes").raise_for_status()
    return Form(page := f"/course/people/{user_of(one).id}", f"{page}/untie", "idle")


@form_for("/lti/arrive/{secret}")
def _(one):
    page, cookies = arriving(one.course, connection_of(one)["platform_id"])
    return Form(page, page, "refused", {"is_mine": "yes"}, user=one.student.name, cookies=cookies)


def opened(browser, form):
    """The fields of a new copy of the form's page."""
    response = browser.post(form.page) if form.page.endswith("/publish") else browser.get(form.page)
    page = Page(response.text)
    return page.form(form.action) | (
        {"confirmed": page.value("confirmed")} if response.status_code == 409 else {}
    )


def send(browser, form, fields):
    # With no worker, a page without scripts would wait long for its grade.
    headers = {"Accept": "*/*"} if "source" in fields else {}
    files = form.file and {"file": ("a file", form.file)}
    return browser.client.post(form.action, data=fields, files=files, headers=headers, follow_redirects=False)


@pytest.mark.thorough("postgres")
def test_no_form_is_left_out(course):
    routes = iter_route_contexts(create_site(course.service.deployment).routes)
    posted = {
        one.path for one in routes if "POST" in (one.methods or ()) and not one.path.startswith("/api/")
    }
    assert posted == FORMS.keys() | BY_SCRIPTS | FROM_AN_LMS


@pytest.mark.thorough("postgres-*")  # what keeps a form from acting twice runs on both in test_sent_forms.py
@pytest.mark.parametrize("route", FORMS)
def test_a_form_acts_once_and_only_on_what_its_user_saw(course, route):
    form = FORMS[route](Homework(course))
    browser = course.browser(form.user)
    for name, value in form.cookies.items():
        browser.client.cookies.set(name, value, domain="127.0.0.1")
    fields, stale = (
        opened(browser, form) | form.typed,
        opened(browser, form) | (form.typed_stale or form.typed),
    )

    if form.user:
        browser.sign_in_as("instructor_other")
        before, refused = stored(course), send(browser, form, fields)
        assert (refused.status_code, "has signed in since" in refused.text, stored(course)) == (
            409,
            True,
            before,
        )
        browser.sign_in_as(form.user)

    before, cookies = stored(course), dict(browser.client.cookies)
    first = send(browser, form, fields)
    if first.status_code == 409 and route.endswith(("/merge", "/erase", "/remove")):  # which always ask first
        question = Page(first.text)
        first = send(
            browser, form, fields := question.form(form.action) | {"confirmed": question.value("confirmed")}
        )
    after = stored(course)
    assert (first.status_code < 400, after != before) == (True, form.stores), first.text

    # A double click's second request leaves before the first one's cookies have arrived.
    (hasty := course.browser()).client.cookies = cookies
    for sender in (hasty, browser):
        again = send(sender, form, fields)
        assert (again.status_code, again.headers.get("location"), again.text) == (
            first.status_code,
            first.headers.get("location"),
            first.text,
        )
        assert stored(course) == after

    if form.meanwhile:
        form.meanwhile()
    before, late = stored(course), send(browser, form, stale)
    assert (400 <= late.status_code < 500, late.status_code < 400) == (
        form.stale == "refused",
        form.stale != "refused",
    ), late.text
    if form.stale == "adds":
        assert stored(course) > before
    elif form.stale == "replaces":
        assert len(stored(course)) == len(before)
    else:
        assert stored(course) == before
    if form.stale == "refused":
        texts = (form.typed_stale or form.typed).items()
        assert [
            text
            for name, text in texts
            if name not in (*PASSWORD, "old", "is_mine") and text not in late.text
        ] == []
