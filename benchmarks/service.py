"""Measures the service's figures in docs/performance.md, on SQLite and on a PostgreSQL that it starts."""

import argparse
import asyncio
import contextlib
import json
import os
import random
import statistics
import sys
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

from sqlalchemy import func, insert, select, text

import busy_host
from submission import ROW_PER_PROGRAM
from support import postgres
from support.deployment import Deployment, script, wait_until
from warpgrade.store.tables import Grade, Job, Submission, User

SUBMIT = "/api/v1/problems/softmax/submissions"
TERMS = {
    "title": "Due",
    "problems": [{"problem": "softmax"}],
    "due_at": "2199-01-01 00:00",
    "max_attempts": 500,
}


@contextlib.contextmanager
def deployed(database, is_real, students):
    """With an open assignment. On PostgreSQL, the API and the worker are processes of their own."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        storage = {"data": folder / "data"}
        if database == "postgres":
            storage["database_url"] = stack.enter_context(postgres.running(options="")).new_database()
        deployment = stack.enter_context(Deployment(storage, folder))
        staff, *others = deployment.users("instructor", *(f"student_{number}" for number in range(students)))
        deployment.start(*(("api", "worker") if database == "postgres" else ("serve",)), real=is_real)
        deployment.client.put("/api/v1/assignments/due", json=TERMS, headers=staff).raise_for_status()
        yield deployment, staff, others


def count(deployment, table):
    with deployment.database() as database, database.reading() as session:
        return session.scalar(select(func.count()).select_from(table))


async def rush(port, students, seconds, make_body):
    """Each comes at a random moment, on a new connection. The clock starts then, however late we are to send."""
    moments, start = random.Random(1), time.perf_counter() + 1

    async def send(headers, at, body):
        # Bare sockets, since an HTTP library would take a tenth of a core from the service.
        fields = headers | {"Host": "localhost", "Connection": "close", "Idempotency-Key": "one"}
        fields |= {"Content-Type": "application/json", "Content-Length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        await asyncio.sleep(at - time.perf_counter())
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer):
            writer.write(f"POST {SUBMIT} HTTP/1.1\r\n{head}\r\n{body}".encode())
            answer = await asyncio.wait_for(reader.read(), 120)
        return int(answer.split()[1]), 1000 * (time.perf_counter() - at)

    return await asyncio.gather(
        *(send(one, start + moments.uniform(0, seconds), json.dumps(make_body())) for one in students)
    )


def crowd(database, options):
    for name, make_body in (
        ("real", lambda: {"source": ROW_PER_PROGRAM.fresh_source()}),
        ("stand-in", script),
    ):
        with deployed(database, name == "real", options.students) as (deployment, _, students):
            statuses, times = zip(*asyncio.run(rush(deployment.port, students, 60, make_body)), strict=True)
            if name == "stand-in":
                wait_until(lambda: not count(deployment, Job))
            print(
                f"  {name} grader: answers {dict(Counter(statuses))}; median {statistics.median(times):.0f} ms, "
                f"p99 {statistics.quantiles(times, n=100)[98]:.0f} ms, worst {max(times):.0f} ms; "
                f"{count(deployment, Submission)} stored, {count(deployment, Grade)} graded"
            )


def fill(deployment, total):
    """Copies the first submission and its grade, to each student in turn. Only every other one is for the assignment."""
    with deployment.database() as database, database.writing() as session:
        submission, grade = (
            dict(session.execute(select(t.__table__)).mappings().first()) for t in (Submission, Grade)
        )
        students = session.scalars(select(User.id).where(User.role == "student").order_by(User.id)).all()
        numbers = range(session.scalar(select(func.max(Submission.number))) + 1, total + 1)
        practice = {"problem": "row-sum", "assignment_id": None}
        for first in range(0, len(numbers), 5000):
            batch = numbers[first : first + 5000]
            owners = {n: {"number": n, "id": uuid.uuid4().hex, "user_id": students[n // 100]} for n in batch}
            session.execute(
                insert(Submission.__table__),
                [submission | owners[n] | (practice if n % 2 else {}) for n in batch],
            )
            session.execute(
                insert(Grade.__table__), [grade | {"id": n, "submission_number": n} for n in batch]
            )
        if not database.is_sqlite:
            session.execute(text("ANALYZE"))  # as autovacuum would have, over a term


def lists(database, options):
    with deployed(database, True, 1001) as (deployment, staff, students):
        oldest = deployment.submit(students[0], {"source": ROW_PER_PROGRAM.fresh_source()}, wait=60)["id"]
        asked = {
            "a student's submissions": (students[1], "submissions"),
            "those for one problem": (students[1], "submissions?problem=softmax"),
            "a student's problems": (students[1], "problems"),
            "a student's assignments": (students[1], "assignments"),
            "all submissions": (staff, "submissions"),
            "all for one problem": (staff, "submissions?problem=softmax"),
            "all for an untried problem": (staff, "submissions?problem=matmul"),
            "all for an assignment": (staff, "submissions?assignment=due"),
            "all by one student": (staff, "submissions?user=student_1"),
            "the last page": (staff, f"submissions?before={oldest}"),
            "users": (staff, "users"),
            "the gradebook, nine students": (staff, "gradebook?limit=9"),
        }

        def milliseconds(headers, path):
            start = time.perf_counter()
            deployment.client.get(f"/api/v1/{path}", headers=headers).raise_for_status()
            return 1000 * (time.perf_counter() - start)

        medians = []
        for total in (1000, 100_000):
            fill(deployment, total)
            time.sleep(3)
            medians.append(
                {
                    name: statistics.median(milliseconds(*one) for _ in range(41))
                    for name, one in asked.items()
                }
            )
        for name in asked:
            few, many = (one[name] for one in medians)
            print(f"  {name}: {few:.1f} ms at 1,000, {many:.1f} ms at 100,000 ({many / few:.2f}×)")


def overhead(database, options):
    with deployed(database, True, 1) as (deployment, _, (student,)):

        def beyond_the_grade_ms():
            time.sleep(1.5)
            start = time.perf_counter()
            report = deployment.submit(student, {"source": ROW_PER_PROGRAM.fresh_source()}, wait=60)["report"]
            return 1000 * (time.perf_counter() - start) - report["timing"]["wall_ms"]

        times = [beyond_the_grade_ms() for _ in range(21)]
        print(
            f"  POST to report, less the grade itself: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms"
        )


def busy(database, options):
    with deployed(database, True, busy_host.STUDENTS) as parts:
        busy_host.run(*parts)


def main():
    parts = {"crowd": crowd, "busy": busy, "lists": lists, "overhead": overhead}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--databases", nargs="+", choices=["sqlite", "postgres"], default=["sqlite", "postgres"]
    )
    parser.add_argument("--students", type=int, default=1000, help="who submit within the minute")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{len(os.sched_getaffinity(0))} cores, for the service, its database and this client")
    for database in options.databases:
        for name in options.only:
            print(f"{name}, {database}")
            parts[name](database, options)


if __name__ == "__main__":
    main()
