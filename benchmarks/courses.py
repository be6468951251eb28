"""Times a course's pages on a server of 50 courses, and on one that holds that course alone.

The first course has 100,000 submissions, and 49 others share 400,000. They arrive interleaved, as over a term.
"""

import argparse
import contextlib
import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import httpx
import psutil
from sqlalchemy import insert, select, text

from support import postgres
from support.deployment import Deployment
from support.stand_in import StandIn
from warpgrade import Settings
from warpgrade.problems.folder import find_problem
from warpgrade.service.course.courses import CourseName
from warpgrade.service.course.terms import Terms
from warpgrade.service.facade import Service
from warpgrade.service.identity.accounts import enrol
from warpgrade.store.problems import shipped_versions
from warpgrade.store.tables import Assignment, Grade, HandMark, Submission, now

EACH = 100  # submissions by a student, on average
PROBLEMS = sorted(shipped_versions())[:20]
MISTAKES = [f"mistake-{number}" for number in range(12)]
SOURCE = find_problem("softmax").files["reference.py"].encode()
REPORT = (
    StandIn(Settings(device="sim")).grade(SOURCE, find_problem("softmax"), "full").model_dump(mode="json")
)
STUDENT = (
    "/ /problems/{problem} /problems/{problem}?tab=history /submissions /account /assignments/week-0 "
    "/api/v1/problems /api/v1/assignments /api/v1/submissions"
)
STAFF = (
    "/problems/{problem}?tab=leaderboard /submissions /submissions?problem={problem} /submissions?assignment=week-0 "
    "/submissions?user={student} /submissions/{submission} /course/assignments /course/assignments/week-0 "
    "/course/assignments/week-0/edit /course/problems /course/problems/{problem} /course/problems/{problem}/edit "
    "/course/checks /course/people /course/people?search=student-1 /course/people/{user_id} "
    "/course/gradebook /course/gradebook?assignment=week-0&sort=-total /course/gradebook/canvas?assignment=week-0 "
    "/course/gradebook/moodle /course/gradebook/export?assignment=week-0 /course/class /course/class?problem={problem} "
    "/course/queue /courses/{slug} /api/v1/class/mistakes /api/v1/class/stuck "
    "/course/assignments/week-0/marking /course/assignments/week-0/sheets/{user_id} /api/v1/gradebook"
)


def open_course(service, number, total):
    """With its students, and five assignments of four problems, one marked by hand. Returns what its requests and rows need."""
    course = service.courses.add(CourseName(title=f"course-{number}"), None)
    parts = service.within(course)
    instructor = parts.users.add(f"instructor-{number}", "instructor")
    with parts.database.writing() as session:
        students = [
            enrol(session, f"student-{at}-of-{number}", None, role="student") for at in range(total // EACH)
        ]
        weeks = []
        for week in range(5):
            items = [{"problem": name} for name in PROBLEMS[4 * week : 4 * week + 4]]
            rubric = [{"title": "Clarity", "points": 4}] * (week == 0)
            terms = Terms(
                title=f"Week {week}", problems=items, rubric=rubric, due_at=now() + timedelta(days=1 + week)
            )
            weeks.append(Assignment(slug=f"week-{week}", terms=terms.model_dump(mode="json")))
        session.add_all(weeks)
        session.flush()
        given = {
            "scores": {"clarity": 3},
            "feedback": "Good.",
            "work_version": "",
            "author_id": instructor.id,
        }
        session.add_all(HandMark(assignment_id=weeks[0].id, user_id=one.id, **given) for one in students)
    return course, instructor, students, weeks


def work_of(number, total, course, students, weeks):
    """The same for a course on either server. Three in five fail, and some mistakes are commoner than others."""
    dice, weights = random.Random(number), list(itertools.accumulate(1 / rank for rank in range(1, 13)))
    for at in range(total):
        problem, is_full = dice.randrange(len(PROBLEMS)), dice.random() < 0.5
        mistake = dice.choices(MISTAKES, cum_weights=weights)[0] if dice.random() < 0.6 else None
        yield {
            "id": f"{dice.getrandbits(128):032x}",
            "course_id": course.id,
            "user_id": dice.choice(students).id,
            "problem": PROBLEMS[problem],
            "problem_version_id": shipped_versions()[PROBLEMS[problem]],
            "mode": "full" if is_full else "sample",
            "assignment_id": weeks[problem // 4].id if is_full else None,
            "verdict": "wrong_answer" if mistake else "accepted",
            "mistake": mistake,
            "seed": at,
            "status": "done",
            "source": SOURCE,
        }


def fill(storage, totals):
    """By course's number: its slug, each role's headers, and the values that its paths need."""
    with contextlib.closing(Service(Settings(**storage))) as service:
        opened = {number: open_course(service, number, total) for number, total in totals.items()}
        work = {number: work_of(number, totals[number], one[0], *one[2:]) for number, one in opened.items()}
        turns = [number for number, total in totals.items() for _ in range(total)]
        random.Random(0).shuffle(turns)
        for first in range(0, len(turns), 10_000):
            rows = [
                next(work[turn]) | {"number": at}
                for at, turn in enumerate(turns[first : first + 10_000], first + 1)
            ]
            grades = [
                {name: row[name] for name in ("problem_version_id", "verdict", "mistake")}
                | {"submission_number": row["number"], "report": REPORT, "device": "H100"}
                | {
                    "speed": None if row["mistake"] else 1 + row["seed"] % 97 / 100,
                    "timed_version_id": row["problem_version_id"],
                }
                for row in rows
            ]
            with service.database.writing() as session:
                session.connection().execute(insert(Submission.__table__), rows)
                session.connection().execute(insert(Grade.__table__), grades)
        if not service.database.is_sqlite:
            with service.database.reading() as session:
                session.execute(text("VACUUM ANALYZE"))  # as autovacuum would have, over a term
        return {number: ways_in(service, *one) for number, one in opened.items() if number in (0, 1)}


def ways_in(service, course, instructor, students, weeks):
    def headers(user):
        token, session = (
            service.credentials.grant(user.account).token,
            service.credentials.open_session(user.account),
        )
        return {"Authorization": f"Bearer {token}", "Cookie": f"warpgrade_session={session}"}

    with service.within(course).database.reading() as session:
        submission = session.scalar(select(Submission.id).order_by(Submission.number.desc()).limit(1))
    values = {"slug": course.slug, "problem": PROBLEMS[0], "submission": submission}
    values |= {"student": students[0].name, "user_id": students[0].id}
    return {"student": headers(students[0]), "staff": headers(instructor), "values": values}


def processor_seconds(parents):
    """Of the processes and their children, those that have ended too, such as PostgreSQL's parallel workers."""
    total = 0
    for parent in parents:
        total += sum(parent.cpu_times()[2:4])
        for process in (parent, *parent.children()):
            with contextlib.suppress(OSError):
                total += time.clock_gettime(~process.pid << 3 | 2)  # as clock_getcpuclockid(3) gives it
    return total


def milliseconds(deployment, way_in, role, path):
    """By the clock, and in the processor time of the service and its database."""
    path, slug = path.format(**way_in["values"]), way_in["values"]["slug"]
    url = httpx.URL(path).copy_add_param("course", slug) if path.startswith("/api/") else f"/c/{slug}{path}"
    used, start = processor_seconds(deployment.measured), time.perf_counter()
    deployment.client.get(url, headers=way_in[role]).raise_for_status()
    return 1000 * (time.perf_counter() - start), 1000 * (processor_seconds(deployment.measured) - used)


def compare(name, pair, rounds):
    """Each round asks for every page, of the two servers in turn, so that a disturbance falls on both and soon ends."""
    pages = [
        (role, path) for role, paths in (("student", STUDENT), ("staff", STAFF)) for path in paths.split()
    ]
    times = [[[milliseconds(*one, *page) for one in pair] for page in pages] for _ in range(rounds + 1)][1:]
    summaries = {
        "the least time by the clock": lambda both: min(clock for clock, _ in both),
        "the median processor time": lambda both: statistics.median(used for _, used in both),
    }
    ratios = {kind: {} for kind in summaries}
    print(f"  {name}: ms alone and among the others, as {' and as '.join(summaries)}")
    for page, its_times in zip(map(" ".join, pages), zip(*times, strict=True), strict=True):
        for kind, summary in summaries.items():
            alone, shared = map(summary, zip(*its_times, strict=True))
            ratios[kind][page] = shared / alone
            print(f"    {alone:7.1f} {shared:7.1f} {shared / alone:5.2f}×", end="")
        print(f"  {page}")
    for kind, found in ratios.items():
        worst = max(found, key=found.get)
        print(f"  {name}: by {kind}, the worst of {len(found)} is {found[worst]:.2f}×, for {worst}")


def measure(database, options):
    others = (options.total - options.largest) // (options.courses - 1)
    totals = {0: options.total - others * (options.courses - 1)} | dict.fromkeys(
        range(1, options.courses), others
    )
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(postgres.running(options="")) if database == "postgres" else None

        def deployed(totals):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            storage = {"data": folder / "data"} | ({"database_url": server.new_database()} if server else {})
            ways = fill(storage, totals)
            deployment = stack.enter_context(Deployment(storage, folder))
            pids = [deployment.start("api").pid]
            pids += [int((server.folder / "data/postmaster.pid").read_text().split()[0])] if server else []
            deployment.measured = list(map(psutil.Process, pids))
            return {number: (deployment, way_in) for number, way_in in ways.items()}

        shared = deployed(totals)
        for number in (0, 1):
            pair = deployed({number: totals[number]})[number], shared[number]
            compare(f"a course of {totals[number]:,}", pair, options.rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--databases", nargs="+", choices=["sqlite", "postgres"], default=["sqlite", "postgres"]
    )
    parser.add_argument("--courses", type=int, default=50)
    parser.add_argument("--total", type=int, default=500_000, help="submissions")
    parser.add_argument("--largest", type=int, default=100_000, help="the first course's submissions")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{len(os.sched_getaffinity(0))} cores, for the service, its database and this client")
    for database in options.databases:
        print(f"{options.courses} courses and {options.total:,} submissions, {database}")
        measure(database, options)


if __name__ == "__main__":
    main()
