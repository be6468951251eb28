"""Whatever dies, what was acknowledged is graded, and once. The grader is a stand-in; all else is real."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from sqlalchemy import func, select

from support import postgres
from support.deployment import Deployment, script, wait_until
from warpgrade.store.database import FILE_NAME
from warpgrade.store.tables import Event, Grade, Job, Submission

pytestmark = pytest.mark.slow

IN_FLIGHT = 200
SUBMIT = "/api/v1/problems/softmax/submissions"


@pytest.fixture
def deployment(new_storage, tmp_path):
    with Deployment(new_storage(), tmp_path, worker_timeout_seconds=4, slots=4) as deployment:
        yield deployment


class Crowd:
    """Students who send each file, under one key, until it is acknowledged."""

    def __init__(self, deployment):
        self._deployment, self.acknowledged, self.refusals = deployment, {}, Counter()
        self._students = deployment.users(*(f"student_{number}" for number in range(40)))
        self._senders, self._sent = ThreadPoolExecutor(4), []

    def send(self, count, padding=0):
        numbers = range(len(self._sent), len(self._sent) + count)
        self._sent += [self._senders.submit(self._send, number, padding) for number in numbers]

    def _send(self, number, padding):
        headers = self._students[number % len(self._students)] | {"Idempotency-Key": str(number)}
        body = script(name=number, seconds=0.02, padding=os.urandom(padding // 2).hex())

        def is_acknowledged():
            with contextlib.suppress(httpx.TransportError):
                response = self._deployment.client.post(SUBMIT, json=body, headers=headers)
                if response.is_success:
                    self.acknowledged[number] = response.json()["id"]
                    return True
                assert (response.status_code, response.headers["Retry-After"]) == (503, "2"), response.text
                self.refusals[response.json()["detail"]] += 1
            return False

        wait_until(is_acknowledged)

    def wait_for_acknowledgements(self):
        for sending in self._sent:
            sending.result()

    def fill_the_queue(self):
        """Leaves 200 in flight, the workers at them, and more on their way."""
        self._deployment.hold()
        self.send(IN_FLIGHT)
        self.wait_for_acknowledgements()
        self.send(30)
        wait_until(lambda: len(self.acknowledged) > IN_FLIGHT + 5)

    def assert_each_is_graded_once(self):
        self.wait_for_acknowledgements()
        with self._deployment.database() as database:

            def rows(query):
                with database.reading() as session:
                    return session.execute(query).all()

            wait_until(lambda: rows(select(func.count(Job.id))) == [(0,)])
            graded = rows(select(Submission.id, Submission.status, Grade.verdict).outerjoin(Grade))
            assert sorted(graded) == sorted((one, "done", "accepted") for one in self.acknowledged.values())
            ends = rows(select(Event.submission_number).where(Event.kind == "done"))
            assert len(ends) == len(set(ends)) == len(self._sent)


@pytest.mark.thorough("sqlite-worker", "sqlite-api", "postgres-api", "postgres-everything")
@pytest.mark.parametrize("victim", ["worker", "api", "everything"])
def test_a_kill(deployment, victim):
    api, worker, other = deployment.start("api", "worker", "worker")
    crowd = Crowd(deployment)
    crowd.fill_the_queue()
    wait_until(lambda: {run["pid"] for run in deployment.runs()} == {worker.pid, other.pid})
    if victim != "worker":  # in the middle of writing results, where the worker dies holding its jobs
        deployment.release()
        wait_until(lambda: len(deployment.runs()) > 12)
    for process in {"worker": [worker], "api": [api], "everything": [api, worker, other]}[victim]:
        process.kill()
        process.wait()
    if victim == "worker":
        deployment.release()
    else:
        deployment.start("api" if victim == "api" else "serve")
    crowd.assert_each_is_graded_once()


@pytest.mark.thorough("sqlite")
def test_a_silent_worker_loses_its_jobs_and_cannot_write_when_it_returns(deployment):
    (student,) = deployment.users("student")
    _, frozen = deployment.start("api", "worker")
    deployment.hold()
    path = "submissions/" + deployment.submit(student, script())["id"]
    wait_until(deployment.runs)
    with (
        deployment.database() as database,
        database.writing(),
    ):  # so that it does not freeze holding SQLite's lock
        frozen.send_signal(signal.SIGSTOP)
    wait_until(lambda: deployment.get(student, path)["status"] == "queued")
    assert deployment.client.get("/readyz").json() == {"database": True, "worker": False, "sandbox": False}
    deployment.release()
    frozen.send_signal(signal.SIGCONT)
    assert deployment.get(student, path, wait=60)["verdict"] == "accepted"
    wait_until(lambda: deployment.client.get("/readyz").is_success)
    assert (len(deployment.runs()), len(deployment.get(student, f"{path}/grades"))) == (2, 1)


@pytest.mark.postgres
def test_a_crash_and_restart_of_the_database(tmp_path):
    with postgres.running() as server:
        storage = {"data": tmp_path, "database_url": server.new_database()}
        with Deployment(storage, tmp_path, worker_timeout_seconds=4, slots=4) as deployment:
            processes, crowd = deployment.start("api", "worker", "worker"), Crowd(deployment)
            crowd.fill_the_queue()
            deployment.release()
            wait_until(lambda: len(deployment.runs()) > 12)
            server.crash()
            crowd.send(4)
            wait_until(lambda: crowd.refusals.total() > 20)
            assert deployment.client.get("/readyz").json()["database"] is False
            assert deployment.client.get("/healthz").is_success
            server.start()
            crowd.assert_each_is_graded_once()
            assert set(crowd.refusals) == {"The database does not answer. Try again in a moment."}
            assert [process.poll() for process in processes] == [None] * 3
            assert deployment.client.get("/readyz").is_success


@contextlib.contextmanager
def small_disk(folder, mib):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={mib}m,mode=700", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.root
@pytest.mark.thorough("postgres")
@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_a_full_disk(tmp_path, kind):
    with contextlib.ExitStack() as stack:
        if kind == "sqlite":
            storage = {"data": (disk := stack.enter_context(small_disk(tmp_path / "disk", 64)))}
        else:
            server = stack.enter_context(postgres.running())
            disk = stack.enter_context(small_disk(server.folder / "disk", 64))
            stack.callback(server.crash)
            shutil.chown(disk, "nobody")
            server.sql(f"CREATE TABLESPACE small LOCATION '{disk}'")
            server.sql("CREATE DATABASE course TABLESPACE small")
            storage = {"data": tmp_path, "database_url": server.url("course")}
        deployment = stack.enter_context(Deployment(storage, tmp_path, worker_timeout_seconds=4, slots=4))
        process, crowd = deployment.start("serve"), Crowd(deployment)
        crowd.fill_the_queue()
        crowd.wait_for_acknowledgements()
        if kind == "sqlite":  # or the log's spare room would take small writes for a long while
            with contextlib.closing(sqlite3.connect(disk / FILE_NAME, timeout=30)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with contextlib.suppress(OSError), open(disk / "ballast", "wb", buffering=0) as ballast:
            while True:
                ballast.write(bytes(4096))
        crowd.send(32, padding=250_000)  # within the limit for source, or it is not stored
        deployment.release()
        wait_until(lambda: crowd.refusals.total() > 20 and "A job waits for the database" in deployment.log())
        (disk / "ballast").unlink()
        crowd.assert_each_is_graded_once()
        assert "The database's disk is full. Try again in a moment." in crowd.refusals
        assert process.poll() is None


@pytest.mark.thorough("postgres")
def test_a_file_that_kills_its_worker_is_a_grader_error_and_harms_nobody(deployment):
    instructor, culprit, *others = deployment.users("instructor", *(f"student_{n}" for n in range(6)))
    deployment.start("api")
    terms = {
        "title": "One",
        "problems": [{"problem": "softmax"}],
        "due_at": "2199-01-01 00:00",
        "max_attempts": 1,
    }
    deployment.client.put("/api/v1/assignments/one", json=terms, headers=instructor).raise_for_status()
    fatal = deployment.submit(culprit, script(dies=True, seconds=0.3, name="fatal"))["id"]
    bystanders = [deployment.submit(student, script(seconds=0.6))["id"] for student in others]
    for _ in range(3):
        assert deployment.launch("worker").wait(60) == -signal.SIGKILL
    deployment.start("worker")
    verdicts = [
        deployment.get(instructor, f"submissions/{one}", wait=60)["verdict"] for one in (fatal, *bystanders)
    ]
    assert verdicts == ["grader_error", *["accepted"] * 5]
    assert [run["name"] for run in deployment.runs()].count("fatal") == 3
    (mark,) = deployment.get(culprit, "assignments/one")["mine"]["marks"]
    assert (mark["score"], mark["attempts_left"]) == (None, 1)
    assert deployment.submit(culprit, script(), wait=60)["verdict"] == "accepted"
