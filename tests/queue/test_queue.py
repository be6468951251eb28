"""Order, limits and operations, with real processes and a stand-in grader."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.deployment import Deployment, script, wait_until
from support.submissions import problem
from warpgrade.problems.folder import Problem
from warpgrade.store.problems import current_problem, publish

SUBMIT = "/api/v1/problems/softmax/submissions"


@pytest.fixture(scope="module")
def shared(new_storage, tmp_path_factory):
    limits = {"slots": 1, "max_queued": 8, "submissions_per_minute": 12, "metrics_token": "for-prometheus"}
    with Deployment(new_storage(), tmp_path_factory.mktemp("queue"), **limits) as deployment:
        deployment.start("serve")
        (deployment.instructor,) = deployment.users("instructor")
        yield deployment


@pytest.fixture
def course(shared):
    """With its one slot held."""
    shared.hold()
    before = len(shared.runs())
    shared.submit(shared.instructor, script())
    wait_until(lambda: len(shared.runs()) > before)

    def order():
        (shared.folder / "hold").unlink(missing_ok=True)
        wait_until(lambda: not any(map(shared.get(shared.instructor, "queue").get, ("waiting", "running"))))
        return [run["name"] for run in shared.runs()[before + 1 :]]

    shared.order = order
    yield shared
    order()


def token_for(course, **terms):
    made = course.client.post("/api/v1/tokens", json=terms, headers=course.instructor).raise_for_status()
    return {"Authorization": f"Bearer {made.json()['token']}"}


def test_samples_go_first_then_grades_then_profiles_and_each_knows_its_place(course):
    a, b, c = course.users("student_a", "student_b", "student_c")
    sent = {
        "profile": course.client.post(
            "/api/v1/problems/softmax/profiles", json=script(name="profile"), headers=a
        ).json(),
        "bulk": course.submit(token_for(course, priority="low"), script(name="bulk")),
        "full": course.submit(b, script(name="full")),
        "sample": course.submit(c, script(name="sample"), mode="sample"),
        "urgent": course.submit(token_for(course, priority="high"), script(name="urgent")),
    }
    assert [one["place"] for one in sent.values()] == [1, 1, 1, 1, 1]
    places = {
        name: course.get(course.instructor, f"submissions/{one['id']}")["place"] for name, one in sent.items()
    }
    with course.client.stream(
        "GET", f"/api/v1/submissions/{sent['profile']['id']}/events", headers=a
    ) as stream:
        assert 'data: {"place": 5}' in stream.iter_lines()
    assert course.order() == sorted(places, key=places.get) == ["urgent", "sample", "full", "bulk", "profile"]
    assert course.get(a, f"submissions/{sent['profile']['id']}")["place"] is None


@pytest.mark.parametrize("mode", ["full", "sample"])
def test_a_flood_delays_another_student_by_one_grade(course, mode):
    flooder, other = course.users(f"student_flooding_{mode}", f"student_beside_{mode}")
    for _ in range(8):
        course.submit(flooder, script(name="flood"), mode=mode)
    assert course.submit(other, script(name="other"))["place"] == 2
    assert course.order() == ["flood", "other", *["flood"] * 7]


def test_limits_hold_against_a_race_and_say_when_to_return(course):
    (student,) = course.users("student_hasty")

    def send_many():
        with ThreadPoolExecutor(12) as senders:
            return list(
                senders.map(lambda _: course.client.post(SUBMIT, json=script(), headers=student), range(12))
            )

    for accepted, words in ((8, "8 submissions waiting"), (4, "12 submissions a minute")):
        refused = [response for response in send_many() if not response.is_success]
        assert [response.status_code for response in refused] == [429] * (12 - accepted)
        assert all(words in r.json()["detail"] and 0 < int(r.headers["Retry-After"]) <= 60 for r in refused)
        course.order()
    assert len(course.get(student, "submissions")) == 12


def test_a_tokens_own_limits_are_counted_apart(course):
    (student,) = course.users("student_bulk")
    own = token_for(course, user_id=course.get(student, "me")["id"], max_queued=15, per_minute=100)
    statuses = [course.client.post(SUBMIT, json=script(), headers=own).status_code for _ in range(16)]
    assert statuses == [202] * 15 + [429]
    assert course.client.post(SUBMIT, json=script(), headers=student).status_code == 202
    assert course.client.post("/api/v1/tokens", json={}, headers=own).status_code == 403
    assert course.client.post("/api/v1/tokens", json={"per_minute": 9}, headers=student).status_code == 403


def test_a_key_makes_a_repeat_safe(course):
    one, other = (
        user | {"Idempotency-Key": "k"} for user in course.users("student_keyed", "student_keyed_too")
    )
    with ThreadPoolExecutor(8) as senders:
        ids = set(senders.map(lambda _: course.submit(one, script(name="once"))["id"], range(16)))
    assert course.submit(other, script(name="theirs"))["id"] not in ids
    assert course.client.post(SUBMIT, json=script(name="changed"), headers=one).status_code == 409
    assert course.order() == ["once", "theirs"]
    repeat = course.client.post(SUBMIT, json=script(name="once"), headers=one)
    assert (repeat.status_code, {repeat.json()["id"]}) == (200, ids)


def test_only_staff_fix_the_seed(shared):
    student, ta = shared.users("student_seeding", "ta_seeding")
    assert shared.submit(ta, script(), seed=7, wait=60)["report"]["seed"] == 7
    assert shared.client.post(SUBMIT, json=script(), params={"seed": 7}, headers=student).status_code == 403


def test_metrics_are_for_staff_and_prometheus(course):
    (student,) = course.users("student_curious")
    course.submit(student, script(), mode="sample")
    assert [
        course.client.get("/metrics", headers=h).status_code for h in ({}, student, course.instructor)
    ] == [401, 403, 200]
    text = course.client.get("/metrics", headers={"Authorization": "Bearer for-prometheus"}).text
    found = {
        (s.name, *sorted(s.labels.values())): s.value
        for family in text_string_to_metric_families(text)
        for s in family.samples
    }
    assert found["warpgrade_jobs", "sample", "waiting"] == found["warpgrade_jobs", "full", "running"] == 1
    assert found["warpgrade_workers", "ready"] == found["warpgrade_slots",] == 1
    assert found["warpgrade_request_seconds_count", "/metrics", "403", "GET"] == 1


def test_the_log_is_json_and_holds_no_secret(shared):
    graded = shared.submit(shared.instructor, script(), wait=60)
    shared.client.get("/join/a-links-secret")
    shared.client.get("/openapi.json")
    lines = [json.loads(line) for line in shared.log().split("\n")[:-1]]
    assert [line["verdict"] for line in lines if line.get("submission") == graded["id"]] == ["accepted"]
    assert any(line.get("status") == 200 and line["method"] == "POST" and line["user_id"] for line in lines)
    assert not re.search("wg_|a-links-secret", shared.log())


@pytest.fixture
def deployment(new_storage, tmp_path):
    with Deployment(new_storage(), tmp_path) as deployment:
        yield deployment


@pytest.mark.slow
@pytest.mark.thorough("sqlite")
def test_processes_that_start_at_once_share_the_work_by_their_slots_and_devices(deployment):
    launched = [
        deployment.launch("api"),
        deployment.launch("api", port=0),
        deployment.launch("worker", slots=1),
        deployment.launch("worker", slots=3, device="cuda"),
    ]
    first, second, small, large = map(deployment.ready, launched)
    assert (first.printed + second.printed).count("first instructor's token") == 1
    (ta,) = deployment.users("ta")
    files = problem().files
    with deployment.writing() as session:
        publish(
            session,
            Problem.from_files(
                "timed", files | {"problem.toml": "requires_gpu = true\n" + files["problem.toml"]}
            ),
        )
        current_problem(session, "timed").practice = True

    deployment.hold()
    sent = [deployment.submit(ta, script()) for _ in range(9)]
    wait_until(lambda: len(deployment.runs()) == 4)
    assert sorted((one["slots"], one["busy"]) for one in deployment.get(ta, "queue")["workers"]) == [
        (1, 1),
        (3, 3),
    ]
    deployment.release()
    sent += [deployment.submit(ta, script(name="timed"), "timed") for _ in range(6)]
    assert {deployment.get(ta, f"submissions/{one['id']}", wait=60)["verdict"] for one in sent} == {
        "accepted"
    }
    assert {run["pid"] for run in deployment.runs() if run["name"] == "timed"} == {large.pid}

    # A lost GPU looks like the student's crash. The worker must blame itself, and leave the job to the other.
    small.send_signal(signal.SIGTERM)
    assert small.wait(60) == 0
    (deployment.folder / f"broken-{large.pid}").touch()
    path = "submissions/" + deployment.submit(ta, script())["id"]
    (worker,) = wait_until(
        lambda: [one for one in deployment.get(ta, "queue")["workers"] if one["state"] == "failed"]
    )
    assert "GPU-0" in worker["detail"]
    assert deployment.client.get("/readyz").json() == {"database": True, "worker": True, "sandbox": False}
    assert deployment.get(ta, path)["status"] == "queued"
    timed = deployment.submit(ta, script(), "timed")
    deployment.start("worker")
    assert deployment.get(ta, path, wait=60)["verdict"] == "accepted"
    assert (timed["status"], timed["needs_gpu"]) == ("queued", True)
    (deployment.folder / f"broken-{large.pid}").unlink()
    assert deployment.get(ta, f"submissions/{timed['id']}", wait=60)["verdict"] == "accepted"


@pytest.mark.slow
@pytest.mark.thorough("postgres")
def test_on_sigterm_the_grade_in_hand_is_finished_and_the_rest_wait(deployment):
    (student,) = deployment.users("student")
    process = deployment.start("serve", slots=1)
    deployment.hold()
    first = deployment.submit(student, script())["id"]
    wait_until(deployment.runs)
    with ThreadPoolExecutor(1) as background:
        waiting = background.submit(deployment.submit, student, script(), wait=60)
        wait_until(lambda: len(deployment.get(student, "submissions")) == 2)
        process.send_signal(signal.SIGTERM)
        assert waiting.result()["status"] == "queued"
    wait_until(lambda: "The worker is draining" in deployment.log())
    deployment.release()
    assert (process.wait(60), len(deployment.runs())) == (0, 1)
    deployment.start("api")
    assert deployment.get(student, f"submissions/{first}")["verdict"] == "accepted"
    assert [one["status"] for one in deployment.get(student, "submissions")] == ["queued", "done"]
