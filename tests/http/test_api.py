import json
import re
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.events import events_in
from support.server import add_user, serving
from support.submissions import RIGHT, in_run
from warpgrade.problems.folder import bundled_slugs

SUBMIT = "/api/v1/problems/softmax/submissions"
QUICKLY = {"wait": 60, "mode": "sample"}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    data = tmp_path_factory.mktemp("course")
    with serving(data) as (client, _, printed):
        users = {
            name: add_user(data, name, name.partition("_")[0]) for name in ("student", "student_2", "ta")
        }
        client.headers.update(users["student"])
        yield SimpleNamespace(client=client, printed=printed, data=data, **users)


def assert_problem(response, status, words):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
    assert words in response.json()["detail"]


def test_a_file_is_graded_stored_and_listed(course):
    response = course.client.post(
        SUBMIT, params={"wait": 60}, files={"file": ("mine.py", RIGHT.encode("utf-16"))}
    )
    body = response.json()
    assert (response.status_code, body["status"]) == (200, "done")
    report = body["report"]
    assert (report["format"], report["verdict"], report["passed"], report["run_result"]) == (
        1,
        "accepted",
        True,
        "True",
    )
    assert (len(report["cases"]), report["timing"]["simulated"], report["timing"]["kernels"]) == (
        10,
        True,
        [],
    )
    assert (report["sandbox"], set(report["versions"])) == ("local", {"triton", "torch"})
    assert course.client.get(response.headers["location"]).json() == body
    del body["report"], body["place"], body["needs_gpu"], body["retry_at"], body["is_searching"]
    assert course.client.get("/api/v1/submissions").json()[0] == body


def test_a_wrong_file_is_a_result_and_its_text_is_strict_json(course):
    source = in_run("import os; os.write(1, b'\\0\\xff'); x = float('nan'); return x") + "# \ud800"
    headers = {"content-type": "application/json"}
    response = course.client.post(
        SUBMIT, params=QUICKLY, content=json.dumps({"source": source}), headers=headers
    )
    report = json.loads(response.text, parse_constant=pytest.fail)["report"]
    assert (response.status_code, report["verdict"]) == (200, "rule_violation")
    assert (report["stdout"], report["run_result"]) == ("\ufffd\ufffd", "nan")


def test_without_waiting_the_events_follow_the_grade(course):
    response = course.client.post(SUBMIT, json={"source": RIGHT})
    assert (response.status_code, response.json()["report"]) == (202, None)
    url = response.headers["location"]
    stream = course.client.get(f"{url}/events")
    assert stream.headers["content-type"].startswith("text/event-stream")
    events = [event for event in events_in(stream.text) if event[1] != "place"]
    assert [kind for _, kind, _ in events] == ["queued", "running", *["case"] * 10, "done"]
    cases = course.client.get(url).json()["report"]["cases"]
    assert sorted((data for _, _, data in events[2:-1]), key=cases.index) == cases
    resumed = course.client.get(f"{url}/events", headers={"Last-Event-ID": events[-2][0]})
    assert events_in(resumed.text) == [("13", "done", {"verdict": "accepted"})]


def test_a_profile_has_a_route_of_its_own(course):
    body = course.client.post(
        "/api/v1/problems/softmax/profiles", params={"wait": 60}, json={"source": RIGHT}
    ).json()
    assert (body["mode"], body["verdict"], body["report"]["profile"]["points"]) == ("profile", "accepted", [])
    assert body["report"]["profile"]["listing"]
    assert_problem(
        course.client.post(SUBMIT, params={"mode": "profile"}, json={"source": RIGHT}), 422, "mode"
    )


def test_a_wait_that_runs_out_answers_202(course):
    slow = {"source": in_run("import time; time.sleep(2)")}
    response = course.client.post(SUBMIT, params={"wait": 0.1, "mode": "sample"}, json=slow)
    assert response.status_code == 202
    assert course.client.get(response.headers["location"], params={"wait": 60}).json()["report"]["passed"]


def test_a_student_sees_only_their_own_work_and_staff_see_all(course):
    url = course.client.post(SUBMIT, params=QUICKLY, json={"source": ""}).headers["location"]
    for path in (url, f"{url}/events"):
        assert_problem(course.client.get(path, headers=course.student_2), 404, "no such submission")
        assert course.client.get(path, headers=course.ta).status_code == 200
    assert course.client.get("/api/v1/submissions", headers=course.student_2).json() == []
    assert course.client.get("/api/v1/submissions", headers=course.ta).json()[0]["user"] == "student"


def test_lists_are_paged_and_filtered(course):
    headers = add_user(course.data, "pager")
    adding = "/api/v1/problems/vector-add/submissions"
    ids = [
        course.client.post(path, json={"source": ""}, headers=headers).json()["id"]
        for path in [adding] * 3 + [SUBMIT]
    ]
    first = course.client.get(
        "/api/v1/submissions", params={"problem": "vector-add", "limit": 2}, headers=headers
    )
    second = course.client.get(first.links["next"]["url"], headers=headers)
    assert [item["id"] for item in first.json() + second.json()] == ids[2::-1]
    assert not second.links


def test_problems_are_listed_without_their_answers(course):
    assert [item["slug"] for item in course.client.get("/api/v1/problems").json()] == bundled_slugs()
    detail = course.client.get("/api/v1/problems/softmax").json()
    assert set(detail) >= {"slug", "title", "version", "statement", "starter"}
    assert "def solve" not in json.dumps(detail)
    assert_problem(
        course.client.post("/api/v1/problems/nope/submissions", json={"source": ""}), 404, "softmax"
    )


def typed(media_type, content):
    return {"content": content, "headers": {"content-type": media_type}}


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({"json": {"code": "x"}}, 422, "`source`"),
        ({"json": {"source": 5}}, 422, "`source`"),
        ({"files": {"upload": b"x"}}, 422, "0 fields"),
        ({"files": {"file": (None, "kernel.py")}}, 422, "file=@NAME"),
        ({"files": [("file", (None, "x")), ("file", b"y")]}, 422, "needs a name"),
        (typed("application/json", b"{"), 400, "not valid JSON"),
        (typed("application/json", b"[" * 100_000), 400, "nested too deeply"),
        (typed("multipart/form-data; boundary=b", b"junk"), 400, "multipart"),
        (typed("text/plain", b"x"), 415, "multipart field"),
        ({"json": {"source": "x"}, "params": {"mode": "quick"}}, 422, "mode"),
        ({"json": {"source": "x"}, "params": {"wait": "nan"}}, 422, "wait"),
        ({"files": {"file": bytes(13 * 2**20)}}, 413, "12 MiB"),
        (typed("application/json", [bytes(2**20)] * 13), 413, "12 MiB"),
    ],
    ids=range(13),
)
def test_a_bad_request_names_its_cause_and_stores_nothing(course, request_, status, words):
    before = course.client.get("/api/v1/submissions").json()
    assert_problem(course.client.post(SUBMIT, **request_), status, words)
    assert len(course.client.get("/api/v1/submissions").json()) == len(before)


def test_headers_that_never_end_are_cut_off(course):
    assert course.client.get("/healthz", headers={"Cookie": "a=" + "b" * 30_000}).is_success
    with socket.create_connection(("127.0.0.1", course.client.base_url.port), timeout=60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\nCookie: ".ljust(64 * 1024 + 1, b"b"))
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_the_first_start_prints_a_way_in_and_no_token_is_stored(course):
    token = re.search(r"wg_\S+", course.printed)[0]
    assert (
        course.client.get("/api/v1/problems", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    )
    assert "http://127.0.0.1:" in course.printed
    assert not any(token.encode() in path.read_bytes() for path in course.data.iterdir())


def descendants(pid):
    children = [
        int(c) for task in Path(f"/proc/{pid}/task").glob("*/children") for c in task.read_text().split()
    ]
    return children + [pid for child in children for pid in descendants(child)]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.slow
@pytest.mark.thorough
def test_after_a_kill_no_sandbox_lives_on_and_no_submission_is_lost(tmp_path):
    headers = add_user(tmp_path, "student")
    slow = {"source": in_run("import time; time.sleep(2)")}
    with serving(tmp_path) as (client, process, _):
        url = client.post(SUBMIT, params={"mode": "sample", "wait": 0.5}, json=slow, headers=headers).headers[
            "location"
        ]
        sandboxes = descendants(process.pid)
        process.kill()
    with serving(tmp_path) as (client, _, printed):
        assert client.get(url, params={"wait": 60}, headers=headers).json()["report"]["passed"]
        assert "wg_" not in printed
    deadline = time.monotonic() + 30
    while any(map(is_running, sandboxes)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(sandboxes) >= 6
    assert not any(map(is_running, sandboxes))
