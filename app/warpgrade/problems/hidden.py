"""A problem's hidden cases: the names that reports give them, and the problem with and without them."""

import dataclasses

from warpgrade.problems.folder import Problem
from warpgrade.problems.spec import CaseSpec, ProblemSpec


def reported_names(spec: ProblemSpec) -> dict[str, str]:
    """By each hidden case's own name. No case can be given a name with a space."""
    hidden = (case for case in spec.cases if case.hidden)
    return {case.name: f"hidden {number}" for number, case in enumerate(hidden, 1)}


def as_reported(spec: ProblemSpec) -> ProblemSpec:
    """With the names that a report has, for scoring it."""
    names = reported_names(spec)
    cases = [case.model_copy(update={"name": names.get(case.name, case.name)}) for case in spec.cases]
    return spec.model_copy(update={"cases": cases})


def visible_part(problem: Problem) -> Problem:
    cases = [case for case in problem.spec.cases if not case.hidden]
    # A copy would hash all its files again, for its version.
    return problem if len(cases) == len(problem.spec.cases) else _with_cases(problem, cases)


def hidden_part(problem: Problem) -> Problem:
    """The example leads it, as it does every grade."""
    example, *others = problem.spec.cases
    untimed = example.model_copy(update={"timed": False})
    return _with_cases(problem, [untimed, *(case for case in others if case.hidden)])


def revealed(problem: Problem) -> Problem:
    """For its author, whose reports may describe every case."""
    return _with_cases(problem, [case.model_copy(update={"hidden": False}) for case in problem.spec.cases])


def _with_cases(problem: Problem, cases: list[CaseSpec]) -> Problem:
    return dataclasses.replace(problem, spec=problem.spec.model_copy(update={"cases": cases}))
