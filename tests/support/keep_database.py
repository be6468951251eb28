"""Writes the fixtures of the current database format, with real grades. Run it once, when a format is released."""

import json
import lzma
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from support import postgres
from support.course import in_process
from support.deployment import wait_until
from support.site import browsers
from support.submissions import RIGHT, edit
from warpgrade import Grader
from warpgrade.authoring.template import new_problem_files
from warpgrade.problems.archive import pack
from warpgrade.store.database import FILE_NAME

FIXTURES = Path(__file__).parents[1] / "fixtures/databases"
PASSWORD = "the fixture's password"


def play_a_course(storage):
    with in_process(Grader, **storage) as course:
        staff, student, files = course.user("instructor"), course.user("student"), new_problem_files("own")
        staff.request(
            "POST", "roster", files={"file": "Login,Name\nstudent,Étudiant 1\nabsent,Student 2"}
        ).raise_for_status()
        link = staff.post(f"users/{student.get('me')['id']}/link")["url"]
        course.nobody.post("join", {"link": link, "password": PASSWORD})
        draft = (
            "drafts/"
            + staff.request("POST", "problems/own/drafts", files={"file": pack("own", files)}).json()["id"]
        )
        wait_until(lambda: staff.get(draft)["version_id"], 600)
        items = [{"problem": "softmax", "points": 20}, {"problem": "own"}]
        terms = {"title": "One", "problems": items, "due_at": "2199-01-01 12:00", "time_zone": "Asia/Tokyo"}
        staff.call("PUT", "assignments/one", terms | {"credit": "groups", "max_attempts": 5})
        sources = (RIGHT, edit("triton.next_power_of_2(N)", "512"), "def (")
        sent = [student.submit({"source": source})["id"] for source in sources]
        sent.append(student.submit({"source": files["starter.py"]}, "own")["id"])
        why = {"reason": "Ça arrive."}
        staff.post(f"submissions/{sent[0]}/return", why)
        staff.post("assignments/one/extensions", why | {"user": "student", "due_at": "2199-02-01 12:00"})
        staff.post("assignments/one/overrides", why | {"user": "student", "problem": "own", "score": 2.5})
        rejudge = "rejudges/" + staff.post("problems/softmax/rejudges")["id"]
        wait_until(lambda: staff.get(rejudge)["status"] == "ready")
        staff.post(f"{rejudge}/apply")
        typed = (
            ("student", "/problems/own/draft", {"source": "a draft of Étudiant 1"}, "/problems/own"),
            (
                "instructor",
                "/course/problems/own/autosave",
                {"path": "a.md", "text": "Unpublished."},
                "/course/problems/own/edit",
            ),
        )
        with browsers(course) as browser:
            for name, action, fields, _ in typed:
                browser(name).post(action, **fields).raise_for_status()
        own = ["me", "tokens", "assignments", "problems/own", "submissions?assignment=one"]
        own += [f"submissions/{one}{part}" for one in sent for part in ("/source", "/events", "/grades")]
        answers = [
            (
                person.name,
                path,
                response.json() if "json" in response.headers["content-type"] else response.text,
            )
            for person, paths in (
                (student, own),
                (staff, ["users", "gradebook", "assignments/one/adjustments", draft, rejudge]),
            )
            for path in paths
            for response in [person.request("GET", path).raise_for_status()]
        ]
    with in_process(None, **storage) as course:
        waiting = course.as_token(student.token).submit({"source": RIGHT}, wait=0, mode="sample")["id"]
        revision = course.service.deployment.database.revision
    tokens = {"instructor": staff.token, "student": student.token}
    return revision, {
        "tokens": tokens,
        "passwords": {"student": PASSWORD},
        "waiting": waiting,
        "answers": answers,
        "pages": [(name, page, list(fields.values())[-1]) for name, _, fields, page in typed],
    }


def keep(kind, revision, record, path):
    (FIXTURES / f"{revision}.{kind}.json").write_text(json.dumps(record) + "\n")
    (FIXTURES / f"{revision}.{kind}.xz").write_bytes(lzma.compress(path.read_bytes()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, postgres.running() as server:
        folder, url = Path(name), server.new_database()
        played = play_a_course({"data": folder})
        with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
            connection.execute("VACUUM INTO ?", [str(folder / "whole")])
        keep("sqlite3", *played, folder / "whole")
        played = play_a_course({"data": folder, "database_url": url})
        server.dump(url, folder / "dump")
        keep("postgres", *played, folder / "dump")
