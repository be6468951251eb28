"""Any number of the service's processes over one database, which a test may kill."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx

from support.postgres import free_port
from warpgrade import Settings
from warpgrade.service.course.courses import Courses
from warpgrade.service.course.users import Users
from warpgrade.service.identity.credentials import Credentials
from warpgrade.store.database import Database
from warpgrade.store.scope import CourseDatabase, confine
from warpgrade.store.tables import FIRST_COURSE_ID

_STAND_IN = [sys.executable, str(Path(__file__).with_name("stand_in.py"))]
_REAL = {"serve": ["serve"], "api": ["serve", "--no-worker"], "worker": ["worker"]}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return result


def script(**what):
    """A file for the stand-in grader."""
    return {"source": json.dumps(what)}


class Deployment:
    def __init__(self, storage, folder, **settings):
        self.storage, self.folder, self.port = storage, folder, free_port()
        self.settings = {**storage, "port": self.port, "device": "sim", **settings}
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.communicate()

    def environment(self, **settings):
        named = {
            f"WARPGRADE_{name.upper()}": str(value) for name, value in (self.settings | settings).items()
        }
        return os.environ | named | {"STAND_IN": str(self.folder)}

    def launch(self, role, real=False, **settings):
        command = [sys.executable, "-m", "warpgrade", *_REAL[role]] if real else [*_STAND_IN, role]
        with open(self.folder / "log", "a") as log:
            process = subprocess.Popen(
                command, env=self.environment(**settings), stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.processes.append(process)
        return process

    def ready(self, process):
        process.printed = ""
        while not re.search("Listening on|Working as", process.printed):
            process.printed += (line := process.stdout.readline())
            assert line, f"it exited: {self.log()[-3000:]}"
        return process

    def start(self, *roles, **settings):
        """Side by side."""
        started = [self.ready(process) for process in [self.launch(role, **settings) for role in roles]]
        return started if len(started) > 1 else started[0]

    def log(self):
        return (self.folder / "log").read_text()

    @contextlib.contextmanager
    def database(self):
        with contextlib.closing(Database.of(Settings(**self.storage))) as database:
            yield database

    @contextlib.contextmanager
    def writing(self):
        """In the first course."""
        with self.database() as database, database.writing() as session:
            yield confine(session, FIRST_COURSE_ID)

    def users(self, *names):
        """Each one's headers. The part of a name before any underscore is its role."""
        with self.database() as database:
            first = CourseDatabase(database, Courses(database).named(None))
            users = [Users(first).add(name, name.partition("_")[0]) for name in names]
            return [
                {"Authorization": f"Bearer {Credentials(database).grant(user.account).token}"}
                for user in users
            ]

    def submit(self, user, body, problem="softmax", **params):
        response = self.client.post(
            f"/api/v1/problems/{problem}/submissions", json=body, params=params, headers=user
        )
        return response.raise_for_status().json()

    def get(self, user, path, **params):
        return self.client.get(f"/api/v1/{path}", params=params, headers=user).raise_for_status().json()

    def hold(self):
        (self.folder / "hold").touch()

    def release(self):
        (self.folder / "hold").unlink()

    def runs(self):
        path = self.folder / "runs"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
