"""Every route's limit on its body. They are found by asking the running service."""

import contextlib
import http.client
import json
import re

import pytest
from fastapi.routing import iter_route_contexts

from support.course import in_process
from support.lms import FROM_AN_LMS
from support.site import browsers
from warpgrade.http.site import create_site

MULTIPART = "multipart/form-data; boundary=b"
SUBMIT = "problems/softmax/submissions"
# Any other route must have a small one.
LARGE = {
    "/api/v1/problems/{slug}/submissions": "12 MiB",
    "/api/v1/problems/{slug}/profiles": "12 MiB",
    "/api/v1/roster": "12 MiB",
    "/api/v1/assignments/{slug}/moodle-worksheet": "12 MiB",
    "/api/v1/problems/{slug}/drafts": "5 MiB",
    "/problems/{slug}": "12 MiB",
    "/api/v1/course-imports": "8192 MiB",
    "/course-imports": "8192 MiB",
    "/api/v1/assignments/{slug}/write-ups": "12 MiB",
    "/assignments/{slug}": "12 MiB",
    "/source": "12 MiB",
    "/course/roster": "12 MiB",
    "/course/gradebook/moodle": "12 MiB",
    "/course/problems": "5 MiB",
    "/problems/{slug}/draft": "3 MiB",
    "/course/problems/{slug}/edit": "3 MiB",
    "/course/problems/{slug}/autosave": "3 MiB",
    "/course/preview": "3 MiB",
}
WITH_PROSE = re.compile(
    r"/course/(new-assignment|assignments/{slug}/edit)"
    r"|/api/v1/assignments/{slug}(/extensions|/overrides|/sheets/{user_id})?"
    r"|/api/v1/submissions/{submission_id}/(return|reinstate|comments)"
)
FOR_ANYONE = (
    "/api/v1/sign-in",
    "/api/v1/join",
    "/sign-in",
    "/sign-out",
    "/join/{secret}",
    "/lti/arrive/{secret}",
)


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    with (
        in_process(None, data=tmp_path_factory.mktemp("limits")) as course,
        browsers(course) as course.browser,
    ):
        course.instructor, course.student = course.user("instructor"), course.user("student")
        yield course


def credentials(course, person):
    session = course.service.deployment.credentials.open_session(
        course.service.users.named(person.name).account
    )
    return {"Authorization": f"Bearer {person.token}", "Cookie": f"warpgrade_session={session}"}


def announce(course, method, path, headers):
    """The status, and the limit if one is named. No body is sent, so a route that waits for it times out."""
    url = course.client.base_url
    with contextlib.closing(http.client.HTTPConnection(url.host, url.port, timeout=60)) as connection:
        headers = {"Content-Type": MULTIPART, "Content-Length": str(2**40), **headers}
        connection.request(method, re.sub(r"{\w+}", "1", path), headers=headers)
        response = connection.getresponse()
        limit = re.search(r"larger than (\d+ .iB)", response.read().decode())
        return response.status, limit and limit[1]


@pytest.fixture(scope="module")
def routes(course):
    found = iter_route_contexts(create_site(course.service.deployment).routes)
    return [
        (method, one.path) for one in found for method in (one.methods or set()) & {"POST", "PUT", "PATCH"}
    ]


def test_only_routes_that_take_files_or_code_have_a_large_limit(course, routes):
    headers = credentials(course, course.instructor)
    limits = {route: announce(course, *route, headers)[1] for route in routes}
    assert {path: limit for (_, path), limit in limits.items() if limit and "MiB" in limit} == LARGE
    for (_, path), limit in limits.items():
        if path in FOR_ANYONE:
            assert limit == "16 KiB", path
        elif WITH_PROSE.fullmatch(path):
            assert limit == "512 KiB", path
        elif path not in LARGE:  # the API's routes that take no body read none
            assert limit in (("16 KiB", None) if path.startswith("/api") else ("128 KiB",)), path


def test_a_stranger_gets_no_large_limit(course, routes):
    for method, path in routes:
        allowed = [(413, "128 KiB" if path in FROM_AN_LMS else "16 KiB")] * (path not in LARGE) + [
            (401, None)
        ] * (path not in FOR_ANYONE)
        assert announce(course, method, path, {}) in allowed, path


def test_a_student_gets_none_on_the_staffs_pages(course):
    assert announce(course, "POST", "/course/roster", credentials(course, course.student)) == (403, None)


@pytest.mark.parametrize("path", ["/course-imports", "/api/v1/course-imports"])
def test_only_an_administrator_gets_that_of_a_courses_export(course, path):
    other = course.user(f"instructor_{len(path)}")
    assert announce(course, "POST", path, credentials(course, other)) == (403, None)


def test_a_body_of_no_stated_length_is_counted(course):
    def sign_in(size):
        body = json.dumps({"name": "nobody", "password": "a wrong password"}).ljust(size).encode()
        parts = iter([body[:9000], body[9000:]])
        return course.client.post(
            "/api/v1/sign-in", content=parts, headers={"Content-Type": "application/json"}
        )

    assert [sign_in(size).status_code for size in (16 * 1024, 16 * 1024 + 1)] == [401, 413]


def test_the_longest_assignment_is_within_the_limit(course):
    items = [{"problem": f"{n:060}", "points": 99_999.99, "speed_points": 99_999.99} for n in range(50)]
    titles, due = [chr(0x1F600 + n) * 200 for n in range(50)], "2199-01-01 00:00"
    terms = {
        "title": titles[0],
        "problems": items,
        "due_at": due,
        "section_due_at": dict.fromkeys(titles, due),
    }
    terms["rubric"] = [{"title": one, "points": 1, "guidance": one[0] * 500} for one in titles[:20]]
    headers = credentials(course, course.instructor) | {"Content-Type": "application/json"}
    response = course.client.put(
        "/api/v1/assignments/a", content=json.dumps(terms, indent=4), headers=headers
    )
    assert items[0]["problem"] in response.json()["detail"]  # there is no such problem


def test_the_answer_to_many_faults_is_short(course):
    refusal = course.nobody.refused("POST", "sign-in", {f"k{n}": 0 for n in range(1200)})
    assert (refusal[:3], refusal.count("Extra inputs")) == ("422", 18)


def test_json_around_a_file_may_not_hold_many_values(course):
    refusal = course.student.refused("POST", SUBMIT, {"source": "x", "other": [[]] * 10_000})
    assert refusal.startswith("400 The JSON has too many values")
    assert course.student.submit({"source": '[{",' * 10_000, "other": [1]}, wait=0)["status"] == "queued"


def test_typed_text_has_a_smaller_limit_than_a_file(course):
    browser, text = course.browser("student"), "#" * (3 * 2**20)
    typed = browser.post("/problems/softmax", mode="sample", files={"source": (None, text)})
    assert (typed.status_code, "larger than 3 MiB" in typed.text, len(typed.text) < 10_000) == (
        413,
        True,
        True,
    )
    escaped = browser.post("/problems/softmax", mode="sample", source=text[:400_000])
    assert (escaped.status_code, "larger than 1 MiB" in escaped.text) == (413, True)


def test_after_a_session_a_form_too_long_to_hand_back_can_be_sent_again(course):
    response = course.browser().post("/problems/softmax", files={"source": (None, "#" * 200_000)})
    assert (response.status_code, "send the form again" in response.text) == (401, True)
    assert "What you sent" not in response.text
