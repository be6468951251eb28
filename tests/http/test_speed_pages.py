"""Marks, the leaderboard and the report's page follow a problem's own measure of speed."""

import copy

import pytest

from support.deployment import script
from support.homework import Homework, staffed_course
from support.site import browsers
from warpgrade.problems.folder import Problem, find_problem
from warpgrade.store.problems import publish


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    data = tmp_path_factory.mktemp("speed")
    with staffed_course(data=data, device="cuda") as course, browsers(course) as course.browser:
        yield course


def test_weighted_cases_against_torch_give_the_mark_and_the_rank(course, gpu_reports):
    homework, files = Homework(course), find_problem("softmax").student_files()
    for timed, weight in (("timed = true", 1), ('timed = "only"', 3)):
        files["problem.toml"] = files["problem.toml"].replace(timed, f"{timed}\nspeed_weight = {weight}")
    with course.service.database.writing() as session:
        publish(session, Problem.from_files(homework.slug, files))
    homework.set(speed_points=10, speed_target=2)
    homework.submit(script(report=gpu_reports["full"]))
    speed = (5.36 / 4.3) ** 0.25 * (58.37 / 36.64) ** 0.75
    assert homework.mark("score") == (round(10 + 10 * speed / 2, 2),)
    text = course.browser("ta").open(f"/problems/{homework.slug}", tab="leaderboard").text
    assert all(words in text for words in ("Speed ÷ torch's", f"{speed:.2f}", "mean over 2 timed cases"))


def test_a_page_gives_flops_and_the_times_of_a_hidden_case(course, gpu_reports):
    full, profile = (copy.deepcopy(gpu_reports[mode]) for mode in ("full", "profile"))
    for time in full["timing"]["kernels"][:5]:
        time.update(shape={}, case="secret", gbps=0)
    for time in full["timing"]["kernels"][5:]:
        time["tflops"] = time["gbps"] / 10
    full["performance"][1].update(flops=17_179_869_184)
    full["performance"][1].update(roof="memory", share_of_roof=0.76)
    load = {
        "kind": "load",
        "tensor": "<x>",
        "sectors_touched": 1024,
        "sectors_needed": 128,
        "vector_bytes": 4,
    }
    launch = {"shape": {"N": 9}, "kernel": "k", "config": None, "launches": 1, "programs": 140, "waves": 1.06}
    full["launches"] = [
        launch
        | {"busy_share": 0.53, "spills": 0, "dots": [], "accesses": [load | {"bulk": False, "line": 8}]}
    ]
    for point in profile["profile"]["points"]:
        point["tflops"] = {name: gbps / 100 for name, gbps in point["gbps"].items()}
    student, browser = course.user("student_flops"), course.browser("student_flops")
    for report, wanted in (
        (full, ("At a hidden shape (secret)", "366 TFLOP/s", "3,616 GB/s", "17.2 GFLOP")),
        (full, ("76% of the memory roof", "keeps 53%", "load <x>", "1,024", "4-byte vectors")),
        (profile, ("TFLOP/s against N", "12.0")),
    ):
        text = browser.open(f"/submissions/{student.submit(script(report=report))['id']}").text
        assert [words for words in wanted if words not in text] == [] and "0 GB/s" not in text
