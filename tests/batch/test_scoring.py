import pytest

from support.submissions import PARTLY_RIGHT_ADD
from warpgrade.problems.folder import find_problem
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import CaseResult, Finding, KernelTiming, Report, Timing
from warpgrade.scoring import group_results, share, speed_vs

CASES = [
    {"name": "example", "group": "example"},
    {"name": "small", "group": "edges"},
    {"name": "single", "group": "edges", "optional": True},
    {"name": "large", "group": "large"},
    {"name": "benchmark", "group": "large", "timed": "only"},
]
RIGHT = {"example": "ok", "small": "ok", "single": "ok", "large": "ok"}


def make_spec(cases=CASES, entry="run", **weights):
    tensor = {"shape": ["N"]}
    weights = {"example": 1, "edges": 2, "large": 5} | weights
    return ProblemSpec.model_validate(
        {
            "format": 1,
            "title": "Copy",
            "entry": {"function": entry, "kernel": "copy_kernel"},
            "inputs": {"x": tensor},
            "outputs": {"y": tensor},
            "tolerance": {"rtol": 1e-4, "atol": 1e-6},
            "draws": {"plain": {"description": "plain"}},
            "groups": {name: {"weight": weight} for name, weight in weights.items()},
            "cases": [case | {"shape": {"N": 8}} for case in cases],
            "rules": {"must": {"level": "required", "hint": "."}, "may": {"level": "advice", "hint": "."}},
        }
    )


def make_report(verdict, cases=RIGHT, findings=(), **fields):
    defaults = {"mode": "full", "run_result": "True", "timing": Timing(device="", simulated=True, wall_ms=1)}
    return Report(
        problem="copy",
        problem_version="1",
        verdict=verdict,
        summary="Summary.",
        cases=[
            CaseResult(name=name, group="", shape={}, passed=state != "bad", skipped=state == "skipped")
            for name, state in cases.items()
        ],
        findings=[Finding(code=code, severity=severity, message=code) for code, severity in findings],
        seed=0,
        sandbox="local",
        versions={},
        **defaults | fields,
    )


def shares(report, spec=None):
    return tuple(share(report, spec or make_spec(), credit) for credit in ("all", "groups", "example"))


@pytest.mark.parametrize(
    ("verdict", "cases", "expected"),
    [
        ("accepted", RIGHT, (1, 1, 1)),
        ("accepted", RIGHT | {"single": "skipped"}, (1, 1, 1)),
        ("wrong_answer", RIGHT | {"large": "bad"}, (0, 3 / 8, 1)),
        ("wrong_answer", RIGHT | {"large": "bad", "single": "skipped"}, (0, 3 / 8, 1)),
        ("out_of_bounds", RIGHT | {"single": "bad"}, (0, 6 / 8, 1)),
        ("wrong_answer", RIGHT | {"example": "bad"}, (0, 7 / 8, 0)),
        ("wrong_answer", RIGHT | {"benchmark": "bad"}, (0, 3 / 8, 1)),
        ("time_limit", {"example": "ok", "small": "ok"}, (0, 1 / 8, 1)),
        ("time_limit", RIGHT, (0, 7 / 8, 1)),
        ("compile_error", {}, (0, 0, 0)),
        ("rule_violation", RIGHT, (0, 0, 0)),
        ("grader_error", RIGHT, (0, 0, 0)),
    ],
)
def test_share_follows_the_cases(verdict, cases, expected):
    assert shares(make_report(verdict, cases)) == expected


@pytest.mark.parametrize(
    ("code", "severity", "expected"),
    [
        ("must", "warning", (0, 0, 0)),
        ("result-not-true", "error", (0, 0, 0)),
        ("forbidden-operation", "error", (0, 0, 0)),
        ("malformed-recording", "error", (0, 0, 0)),
        ("may", "note", (0, 3 / 8, 1)),
    ],
)
def test_a_higher_verdict_does_not_hide_a_forfeit(code, severity, expected):
    assert shares(make_report("out_of_bounds", RIGHT | {"large": "bad"}, [(code, severity)])) == expected


def test_only_a_run_entry_must_return_true():
    report = make_report("runtime_error", RIGHT | {"large": "bad"}, run_result=None)
    assert shares(report) == (0, 0, 0)
    assert shares(report, make_spec(entry="solve")) == (0, 3 / 8, 1)


def test_an_accepted_sample_earns_only_the_example():
    assert shares(make_report("accepted", {"example": "ok"}, mode="sample")) == (0, 1 / 8, 1)


def test_failing_a_group_without_weight_still_costs_something():
    assert shares(make_report("wrong_answer", RIGHT | {"large": "bad"}), make_spec(large=0))[1] == 2 / 3


def test_groups_that_all_weigh_nothing_count_alike():
    spec = make_spec(example=0, edges=0, large=0)
    assert shares(make_report("wrong_answer", RIGHT | {"large": "bad"}), spec)[1] == 2 / 3


def test_skipped_only_timed_and_empty_groups_earn_nothing():
    cases = [*CASES[:2], CASES[2] | {"group": "optional"}, CASES[4]]
    spec = make_spec(cases, optional=1, unused=9)
    on_sim = {"example": "ok", "small": "bad", "single": "skipped"}
    assert shares(make_report("wrong_answer", on_sim), spec)[1] == 1 / 4
    assert shares(make_report("wrong_answer", on_sim | {"benchmark": "ok"}), spec)[1] == 1 / 4


def test_group_results_name_the_cases_at_fault():
    report = make_report("time_limit", {"example": "ok", "small": "bad"})
    assert [tuple(vars(group).values()) for group in group_results(report, make_spec())] == [
        ("example", 1 / 8, True, 1 / 8, (), ()),
        ("edges", 2 / 8, False, 0, ("small",), ("single",)),
        ("large", 5 / 8, False, 0, (), ("large",)),
    ]


def test_speed_is_taken_at_the_largest_shape_and_only_from_a_fair_time():
    times = [(4096, "submission", 40), (4096, "torch", 60), (64, "submission", 5), (64, "reference", 5)]
    kernels = [KernelTiming(shape={"N": size}, name=name, us=us, gbps=1) for size, name, us in times]

    def speed(name, verdict="accepted", findings=(), **changes):
        timing = Timing(**{"device": "", "simulated": False, "wall_ms": 1, "kernels": kernels} | changes)
        return speed_vs(make_report(verdict, findings=findings, timing=timing), name)

    assert speed("torch") == 1.5
    assert speed("reference") is None
    assert speed("torch", disturbed=True) is None
    assert speed("torch", simulated=True) is None
    assert speed("torch", "wrong_answer") is None
    assert speed("torch", findings=[("kernel-altered", "warning")]) is None


def test_a_real_grade_earns_the_groups_that_it_passed(sim):
    problem = find_problem("vector-add")
    report = sim.grade(PARTLY_RIGHT_ADD, problem)
    assert shares(report, problem.spec) == (0, 3 / 4, 1)
