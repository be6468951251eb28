"""The class's mistakes and who is stuck, against a plain count of what was sent."""

import random
from collections import defaultdict

import pytest

from support.homework import staffed_course
from support.site import browsers
from warpgrade.store.problems import shipped_versions
from warpgrade.store.tables import Grade, Submission

PROBLEMS = ("softmax", "vector-add")
OUTCOMES = [("wrong_answer", "often")] * 5 + [
    ("runtime_error", "seldom"),
    ("grader_error", "often"),
    ("accepted", None),
]


def send_at_random(course, count):
    """Each has an earlier grade too, which must not count."""
    users = [course.service.users.add(f"{'Ss'[at % 2]}-{at:02}", "student") for at in range(70)]
    users.append(course.service.users.named(course.ta.name))
    dice, sent = random.Random(count), []
    with course.service.database.writing() as session:
        for at in range(count):
            user, problem, (verdict, mistake) = map(dice.choice, (users, PROBLEMS, OUTCOMES))
            shared = {"problem_version_id": shipped_versions()[problem]}
            details = {
                "id": f"{course.slug}-{at}",
                "mode": dice.choice(("full", "sample")),
                "problem": problem,
            }
            session.add(
                one := Submission(user_id=user.id, seed=0, status="done", source=b"", **shared, **details)
            )
            session.flush()
            shared |= {"submission_number": one.number, "report": {"summary": one.id}}
            session.add(Grade(verdict="wrong_answer", mistake="earlier", **shared))
            session.add(Grade(verdict=verdict, mistake=mistake, **shared))
            sent += [details | {"user": user.name, "verdict": verdict, "mistake": mistake}] * (
                not user.is_staff
            )
    return sent


@pytest.fixture(scope="module")
def course(new_storage):
    with staffed_course(None, **new_storage()) as course, browsers(course) as course.browser:
        course.sent = send_at_random(course, 450)
        course.failed = [one for one in course.sent if one["verdict"] not in ("accepted", "grader_error")]
        other = course.another("other")
        other.ta = other.user("ta_other")
        send_at_random(other, 20)
        yield course


def grouped(sent, *names):
    groups = defaultdict(list)
    for one in sent:
        groups[tuple(one[name] for name in names)].append(one)
    return groups.items()


def test_each_mistake_has_its_students_with_their_latest(course):
    expected = [
        {"problem": problem, "code": code, "students": len(latest), "submissions": len(sent)}
        | dict.fromkeys(("example", "summary"), sent[-1]["id"])
        | {"made_by": [{"user": name, "submission": latest[name]} for name in sorted(latest, key=str.lower)]}
        for (problem, code), sent in grouped(course.failed, "problem", "mistake")
        for latest in [{one["user"]: one["id"] for one in sent}]
    ]
    expected.sort(key=lambda one: (-one["students"], -one["submissions"], one["problem"]))
    assert course.ta.get("class/mistakes") == expected
    assert course.ta.get("class/mistakes", skip=1, limit=2) == expected[1:3]

    commonest, browser = expected[0], course.browser("ta")
    link = '{submission}">{user}'.format(**commonest["made_by"][0])
    assert commonest["students"] > 50 and link not in browser.get("/course/class").text
    assert link in browser.get("/course/class", problem=commonest["problem"]).text


def test_the_stuck_have_failed_three_times_and_never_solved_it(course):
    solved = {
        (one["user"], one["problem"])
        for one in course.sent
        if (one["verdict"], one["mode"]) == ("accepted", "full")
    }
    expected = {
        key: (len(sent), sent[-1]["id"], sent[-1]["mistake"])
        for key, sent in grouped(course.failed, "user", "problem")
        if len(sent) >= 3 and key not in solved
    }
    found = course.ta.get("class/stuck", limit=200)
    names = ("failures", "last_submission", "last_mistake")
    assert {(one["user"], one["problem"]): tuple(map(one.get, names)) for one in found} == expected != {}
    assert [one["failures"] for one in found] == sorted((one[0] for one in expected.values()), reverse=True)
