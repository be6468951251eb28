"""Every route of the API and the pages, as nobody, another student, a TA, an instructor and an administrator,
and as each of those from another course.
"""

import itertools
import re

import pytest
from fastapi.routing import iter_route_contexts
from sqlalchemy import select

from support.course import in_process
from support.deployment import script, wait_until
from support.lms import FROM_AN_LMS, platform_by_hand, stored_connection
from support.pictures import SVG
from support.site import browsers
from support.submissions import problem
from warpgrade.http.site import create_site
from warpgrade.problems.archive import pack
from warpgrade.problems.folder import Problem
from warpgrade.store.ownership import rows_of_course
from warpgrade.store.problems import publish
from warpgrade.store.tables import ProblemCheck

ROLES = ("nobody", "student", "ta", "instructor", "admin")
NUMBERS = itertools.count()
PICTURED = Problem.from_files("pictured", problem().files | {"statement.md": "![A](a.svg)", "a.svg": SVG})

# The least role that gets through. The ids are those of a third student's work, token and account.
API = {
    "nobody": "POST sign-in, POST join",
    "student": """GET me, PATCH me, PUT me/password, GET tokens, POST tokens, DELETE tokens/current, GET problems,
        GET problems/{slug}, GET problems/{slug}/archive, POST problems/{slug}/submissions, POST problems/{slug}/profiles,
        GET submissions, GET assignments, GET assignments/{slug}, GET courses, GET courses/{course},
        POST assignments/{slug}/write-ups, GET assignments/{slug}/feedback""",
    "ta": """GET submissions/{submission_id}, GET submissions/{submission_id}/events, GET submissions/{submission_id}/source,
        GET submissions/{submission_id}/grades, POST submissions/{submission_id}/return, GET problems/{slug}/answers,
        GET problems/{slug}/leaderboards, GET rejudges, GET rejudges/{rejudge_id}, GET rejudges/{rejudge_id}/changes,
        GET users, POST assignments/{slug}/extensions, POST assignments/{slug}/overrides,
        GET assignments/{slug}/adjustments, POST assignments/{slug}/moodle-worksheet, GET gradebook,
        GET gradebook/export, GET gradebook/canvas-warnings, GET class/mistakes, GET class/stuck, GET class/sources,
        GET queue, GET lms/connections, POST submissions/{submission_id}/reinstate, GET rejudges/{rejudge_id}/marks,
        GET problems/{slug}/versions, GET problems/{slug}/versions/{version_id}/changes, GET write-ups/{write_up_id},
        GET assignments/{slug}/sheets, GET assignments/{slug}/sheets/{user_id}, PATCH assignments/{slug}/sheets/{user_id},
        POST assignments/{slug}/turns, GET submissions/{submission_id}/comments,
        POST submissions/{submission_id}/comments, DELETE submissions/{submission_id}/comments/{comment_id}""",
    "instructor": """PATCH problems/{slug}, POST problems/{slug}/drafts, GET drafts, GET drafts/{draft_id},
        POST drafts/{draft_id}/publish, POST problems/{slug}/rejudges, POST rejudges/{rejudge_id}/apply,
        DELETE rejudges/{rejudge_id}, DELETE tokens/{token_id}, POST users, PATCH users/{user_id},
        POST users/{user_id}/link, POST roster, POST roster/invitations, GET roster/left-out,
        PUT assignments/{slug},
        DELETE assignments/{slug}, POST users/{user_id}/merge, POST drafts/{draft_id}/cancel,
        POST problems/{slug}/versions/{version_id}/publish, PATCH courses/{course}, GET courses/{course}/export,
        GET users/{user_id}/erasure, DELETE users/{user_id}, POST assignments/{slug}/marks-release,
        DELETE assignments/{slug}/marks-release""",
    "admin": """POST courses, POST courses/{course}/instructors, POST accounts/link, GET administrators,
        POST administrators, POST courses/{course}/copies, POST course-imports, GET courses/{course}/erasure,
        DELETE courses/{course}, GET lms/platforms, POST lms/platforms, PUT lms/platforms/{platform_id}, POST lms/keys""",
}
OPERATIONS = {"nobody": "GET healthz, GET readyz, GET openapi.json", "ta": "GET metrics"}
PAGES = {
    "nobody": """GET sign-in, POST sign-in, POST sign-out, GET join/{secret}, POST join/{secret}, GET oidc/start,
        GET oidc/callback, GET lti/jwks.json, GET lti/register/{secret}, GET lti/login, POST lti/login, POST lti/launch,
        GET lti/arrive/{secret}, POST lti/arrive/{secret}, POST lti/connect, POST lti/pick""",
    "student": """GET , GET account, POST account/password, POST account/name, POST account/tokens, GET problems/{slug},
        POST problems/{slug}, POST problems/{slug}/draft, GET problems/{slug}/picture, POST source, GET submissions,
        GET courses, GET assignments/{slug}, POST assignments/{slug}""",
    "ta": """GET submissions/{submission_id}, GET submissions/{submission_id}/events, GET submissions/{submission_id}/source,
        GET submissions/{submission_id}/debugger, POST submissions/{submission_id}/debugger,
        GET submissions/{submission_id}/debugger/{debugging_id},
        GET submissions/{submission_id}/chart.png, POST submissions/{submission_id}/return, GET course/problems,
        GET course/problems/{slug}, GET course/problems/{slug}/archive, GET course/rejudges/{rejudge_id},
        GET course/people, GET course/people/{user_id}, GET course/assignments, GET course/assignments/{slug},
        POST course/assignments/{slug}/extensions, POST course/assignments/{slug}/overrides, GET course/gradebook,
        GET course/gradebook/export, POST course/gradebook/moodle, GET course/class, GET course/class/sources,
        GET course/lms, POST course/lms/{connection_id}/sync,
        GET course/queue, GET course/gradebook/canvas, GET course/gradebook/moodle,
        GET course/problems/{slug}/versions/{version_id}, POST submissions/{submission_id}/reinstate,
        GET write-ups/{write_up_id}, GET course/assignments/{slug}/marking, POST course/assignments/{slug}/turns,
        GET course/assignments/{slug}/sheets/{user_id}, POST course/assignments/{slug}/sheets/{user_id},
        POST submissions/{submission_id}/comments, POST submissions/{submission_id}/comments/remove""",
    "instructor": """POST account/tokens/{token_id}/revoke, GET course/new-problem, POST course/problems,
        POST course/problems/{slug}, GET course/problems/{slug}/edit, POST course/problems/{slug}/edit,
        POST course/preview, GET course/drafts/{draft_id}, POST course/drafts/{draft_id}/publish,
        POST course/problems/{slug}/rejudges, POST course/rejudges/{rejudge_id}/apply,
        POST course/rejudges/{rejudge_id}/discard, POST course/people, POST course/roster, POST course/invitations,
        POST course/people/{user_id}, POST course/people/{user_id}/link, GET course/new-assignment,
        POST course/new-assignment, GET course/assignments/{slug}/edit, POST course/assignments/{slug}/edit,
        POST course/assignments/{slug}/delete, GET course/checks, POST course/problems/{slug}/retire,
        POST course/problems/{slug}/versions/{version_id}, POST course/problems/{slug}/autosave,
        POST course/edits/{copy_id}/discard, POST course/drafts/{draft_id}/cancel, POST course/drafts/{draft_id}/discard,
        GET course/picture, POST course/invitations/again, POST course/people/{user_id}/merge,
        GET courses/{course}, POST courses/{course}, POST courses/{course}/archive, GET courses/{course}/export,
        POST course/people/{user_id}/erase, POST course/people/{user_id}/untie,
        POST course/lms/code, POST course/lms/{connection_id}/disconnect,
        POST course/lms/{connection_id}/columns/{column_id}/forget, POST course/assignments/{slug}/marks-release""",
    "admin": """POST courses, POST courses/{course}/instructors, POST accounts/link, POST administrators,
        POST courses/{course}/copies, POST course-imports, POST courses/{course}/erase, GET lms, POST lms/invitations,
        POST lms/keys, POST lms/platforms, GET lms/platforms/{platform_id}, POST lms/platforms/{platform_id},
        POST lms/platforms/{platform_id}/remove""",
}


def listed(table, prefix):
    routes = (
        (role, *one.strip().partition(" ")[::2]) for role, text in table.items() for one in text.split(",")
    )
    return [(method, prefix + path, role) for role, method, path in routes]


BY_TOKEN, BY_COOKIE = listed(API, "/api/v1/") + listed(OPERATIONS, "/"), listed(PAGES, "/")
TERMS = {"title": "One", "problems": [{"problem": "softmax"}], "due_at": "2199-01-01 00:00"}
TERMS |= {"rubric": [{"title": "Clarity", "points": 4}], "write_up": True}
COMMENT = {"line": 1, "text": "To student_owner."}
ADJUSTMENT = {"user": "student_owner", "reason": "A reason."}
# Well formed, so that only the role can be why a request is refused.
BODIES = {
    "sign-in": {"name": "student_owner", "password": "the owner's password"},
    "me": {"shows_name": True},
    "password": {"old": "the owner's password", "new": "the owner's password"},
    "return": {"reason": "A reason."},
    "reinstate": {"reason": "A reason."},
    **dict.fromkeys(("platforms", "{platform_id}"), platform_by_hand("walked")),
    "merge": {"into": 1},
    "extensions": ADJUSTMENT,
    "overrides": ADJUSTMENT | {"problem": "softmax", "score": 1},
    "comments": COMMENT,
    "users": {"name": "added"},
    "copies": {"title": "Copied", "shift_days": 7},
    "courses": {"title": "Added"},
    "instructors": {"name": "instructor"},
    "administrators": {"name": "instructor"},
    "link": {"name": "student_owner"},
    **dict.fromkeys(
        ("submissions", "profiles", "drafts", "roster", "moodle-worksheet", "write-ups"), script()
    ),
}
FIELDS = {
    "mode": "sample",
    "source": "{}",
    "practice": "on",
    "line": "1",
    "comment": "A comment.",
    "comment_id": "99",
    "into": "student_owner",
    **BODIES["sign-in"],
    **BODIES["password"],
}


@pytest.fixture(scope="module")
def course(tmp_path_factory, gpu_reports):
    with in_process(data=tmp_path_factory.mktemp("access")) as course, browsers(course) as course.browser:
        service, owner, course.instructor = (
            course.service,
            course.user("student_owner"),
            course.user("instructor"),
        )
        course.instructor.call("PUT", "assignments/softmax", TERMS)
        course.submission = owner.submit(script(report=gpu_reports["profile"]))["id"]
        course.write_up = owner.post("assignments/softmax/write-ups", {"source": "By student_owner."})["id"]
        course.instructor.post(f"submissions/{course.submission}/comments", COMMENT)
        course.owner = service.users.named("student_owner")
        service.deployment.passwords.redeem(
            service.deployment.credentials.link_for(course.owner.account).path[6:], "the owner's password"
        )
        course.debugging = service.debuggings.start(course.owner, course.submission, {})
        with service.database.writing() as session:
            publish(session, PICTURED)
            details = {"slug": "own", "files": problem().files, "publishes": False, "status": "done"}
            session.add(
                ProblemCheck(
                    id="draft",
                    user_id=course.owner.id,
                    check={"slug": "own", "device": "sim", "passed": True},
                    **details,
                )
            )
        course.instructor.call("PATCH", "problems/pictured", {"practice": True})
        course.rejudge = course.instructor.post("problems/softmax/rejudges")["id"]
        wait_until(lambda: course.instructor.get(f"rejudges/{course.rejudge}")["status"] == "ready")
        course.instructor.post(f"rejudges/{course.rejudge}/apply")
        course.lms = stored_connection(course, "softmax")
        course.other = other = course.another("other")
        other.user("instructor_outside").call("PUT", "assignments/softmax", TERMS | {"title": "Theirs"})
        other.user("student_outside").submit(script())
        yield course


def filled(course, path):
    service = course.service
    invited = service.users.add(f"invited_{next(NUMBERS)}", "student")
    ids = {
        "submission_id": course.submission,
        "rejudge_id": course.rejudge,
        "draft_id": "draft",
        "slug": PICTURED.slug if path.endswith("picture") else "softmax",
        "version_id": problem().version,
        "copy_id": "gone",
        **course.lms,
        "debugging_id": course.debugging,
        "write_up_id": course.write_up,
        "comment_id": 99,  # one that is gone, since a TA may remove only their own
        "course": service.course.slug,
    }
    secret = service.deployment.credentials.link_for(invited.account).path[6:]
    token_id = service.deployment.credentials.grant(invited.account).id
    return path.format(**ids, user_id=invited.id, token_id=token_id, secret=secret), secret


def expected_refusals(least):
    return {role: (401,) if role == "nobody" else (403, 404) for role in ROLES[: ROLES.index(least)]}


def assert_guarded(statuses, least):
    refusals = expected_refusals(least)
    for role, status in statuses.items():
        assert status in refusals.get(role, (200, 201, 202, 204, 303, 400, 409, 415)), (role, statuses)


def test_no_route_is_left_out(course):
    routes = iter_route_contexts(create_site(course.service.deployment).routes)
    served = {(method, route.path) for route in routes for method in (route.methods or set()) - {"HEAD"}}
    assert served == {(method, path) for method, path, _ in BY_TOKEN + BY_COOKIE}


def visitor(course, role, has_password):
    person = course.user(f"{role}_{next(NUMBERS)}", "instructor" if role == "admin" else role)
    if role == "admin":
        course.service.deployment.accounts.set_admin(person.name, True)
    if has_password:
        user = course.service.users.named(person.name)
        course.service.deployment.passwords.redeem(
            course.service.deployment.credentials.link_for(user.account).path[6:], BODIES["password"]["old"]
        )
    return person


@pytest.mark.parametrize(("method", "path", "least"), BY_TOKEN)
def test_the_api(course, method, path, least):
    statuses, last = {}, path.rpartition("/")[2]
    for role in ROLES:
        url, secret = filled(course, path)
        body = {"link": secret, "password": "a long password"} if last == "join" else BODIES.get(last, {})
        body = TERMS if (method, last) == ("PUT", "{slug}") else body
        token = role != "nobody" and visitor(course, role, last == "password").token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        statuses[role] = course.client.request(method, url, json=body, headers=headers).status_code
    assert_guarded(statuses, least)


@pytest.mark.parametrize(("method", "path", "least"), BY_COOKIE)
def test_the_pages(course, method, path, least):
    statuses, last = {}, path.rpartition("/")[2]
    picture = {"file": "a.svg", "slug": PICTURED.slug, "version": PICTURED.version}
    for role in ROLES:
        browser = course.browser(None if role == "nobody" else visitor(course, role, False).name)
        options = {
            "params": picture if last == "picture" else {"assignment": "softmax"},
            "headers": {"Accept": "*/*"},
            "follow_redirects": False,
        }
        data = {"csrf": browser.csrf, **FIELDS} if method == "POST" else None
        statuses[role] = browser.client.request(
            method, filled(course, path)[0], data=data, **options
        ).status_code
        if method == "POST" and role == "admin" and path not in FROM_AN_LMS:
            forged = browser.client.request(method, filled(course, path)[0], data=FIELDS, **options)
            assert (forged.status_code, "out of date" in forged.text) == (403, True), last
    if path.startswith("/oidc"):  # no provider is set up
        assert set(statuses.values()) == {404}
    elif path.startswith("/lti/") and last != "jwks.json":  # only a launch opens these, and no session
        assert set(statuses.values()) == {404 if "register" in path else 403}
    else:
        assert_guarded(statuses, least)


def stored_of(course):
    with course.service.deployment.database.reading() as session:
        rows = rows_of_course(course.service.course.id).items()
        return {
            table.name: sorted(map(str, session.execute(select(table).where(its)))) for table, its in rows
        }


ABOUT_NO_COURSE = re.compile(
    r"/(api/v1/)?(sign-|join|oidc|healthz|readyz|openapi|metrics|courses|course-imports|accounts/link|administrators"
    r"|lms(?!/connections))"
)
PRIVATE = ("student_owner", "pictured", "invited_", "In the LMS")


@pytest.mark.parametrize(
    ("method", "path", "least"), [one for one in BY_TOKEN + BY_COOKIE if one[2] != "nobody"]
)
def test_every_role_of_another_course(course, method, path, least):
    """Each names this course, and then stays in their own and names this course's things."""
    is_page, last = (method, path, least) in BY_COOKIE, path.rpartition("/")[2]
    url, _ = filled(course, path)
    picture = {"file": "a.svg", "slug": PICTURED.slug, "version": PICTURED.version}
    params = picture if last == "picture" else {"assignment": "softmax"}
    names_our_own = re.search(
        r"\{(submission_id|rejudge_id|draft_id|user_id|token_id|connection_id|write_up_id|course)\}|picture$",
        path,
    )
    before = stored_of(course)

    def send(role, named):
        person = visitor(course.other, role, False)
        if not is_page:
            body = TERMS if (method, last) == ("PUT", "{slug}") else BODIES.get(last, {})
            options = {"json": body, "headers": {"Authorization": f"Bearer {person.token}"}}
            return course.client.request(method, url, params=params | {"course": named}, **options)
        browser = course.browser()
        browser.sign_in_as(person.name)
        data = {"csrf": browser.csrf, **FIELDS, "name": "added"} if method == "POST" else None
        options = {"data": data, "headers": {"Accept": "*/*"}, "follow_redirects": False}
        return browser.client.request(method, f"/c/{named}{url}", params=params, **options)

    for role in ROLES[1:]:
        if ABOUT_NO_COURSE.match(path):
            if role == "admin":  # these are what an administrator is for
                continue
        else:
            assert send(role, "main").status_code == 404, role
        answer = send(role, "other")
        if names_our_own or path == "/metrics":
            assert answer.status_code in (403, 404), (role, answer.text)
        assert answer.status_code < 500, role
        # A refusal or a question may repeat a name that the request itself held.
        text = re.sub('(no user named |value=")student_owner|problem pictured has no', "", answer.text)
        assert [one for one in (*PRIVATE, course.submission, course.rejudge) if one in text] == [], role
    assert stored_of(course) == before


def test_a_token_opens_no_page_and_a_cookie_no_route_of_the_api(course):
    assert course.browser("instructor").get("/api/v1/users").status_code == 401
    headers = {"Authorization": f"Bearer {course.instructor.token}"}
    assert course.client.get("/course/people", headers=headers).status_code == 401
    assert (
        course.client.get(
            "/course/people", headers={"Cookie": f"warpgrade_session={course.instructor.token}"}
        ).status_code
        == 401
    )


def test_nothing_that_a_student_can_get_holds_an_answer_or_anothers_work(course):
    student, files = visitor(course, "student", False), problem().files
    browser = course.browser(student.name)
    secrets = [
        "student_owner",
        course.submission,
        *re.findall(r"[a-z ]{40}", files["walkthrough.md"]),
    ]
    tabs = [f"/problems/softmax?tab={tab}" for tab in ("history", "walkthrough", "leaderboard")]
    others = ["/submissions?user=student_owner", f"/problems/softmax?submission={course.submission}"]
    texts = [browser.get(path).text for path in tabs + others]
    texts += [browser.get(filled(course, path)[0]).text for method, path, _ in BY_COOKIE if method == "GET"]
    texts += [
        student.request(
            "GET", filled(course, path)[0].removeprefix("/api/v1/"), params={"user": "student_owner"}
        ).text
        for method, path, _ in BY_TOKEN
        if method == "GET"
    ]
    assert len(secrets) > 2
    assert [
        secret
        for secret in secrets
        if any(secret in text.replace(f"submission={secret}", "") for text in texts)
    ] == []
    assert student.get("problems/softmax/archive") == pack("softmax", problem().student_files())
    assert student.refused("GET", "problems/softmax/archive", whole=True).startswith("403")
