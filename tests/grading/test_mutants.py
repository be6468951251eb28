"""Run with -s --thorough to see the figures."""

import pytest

from support.mutants import STYLES, mutants
from support.submissions import codes, problem

# What a run showed, with no claim about its cause.
PLAIN_FACTS = {
    "wrong-values",
    "non-finite-output",
    "unwritten-output",
    "out-of-bounds",
    "race",
    "result-not-true",
}


@pytest.mark.slow
def test_mutants_are_rejected_and_told_what_fits_and_nothing_false(sim, request):
    cases = problem(cases=["full-block", "one-past-a-block"])
    of_the_style = {style: sim.grade(source, cases, seed=1) for style, source in STYLES.items()}
    assert all(report.passed for report in of_the_style.values())
    accepted, missed, false = [], [], []
    step = 1 if request.config.getoption("--thorough") else 4
    for mutant in (all_mutants := list(mutants())[::step]):
        report = sim.grade(mutant.source, cases, seed=1)
        found = set(codes(report))
        true = {
            mutant.fits,
            *mutant.also_true,
            *PLAIN_FACTS,
            *codes(of_the_style[mutant.name.partition(":")[0]]),
        }
        accepted += [mutant.name] * report.passed
        missed += [(mutant.name, found)] * (mutant.fits not in found)
        false += [(mutant.name, found - true)] * bool(found - true)
    print(
        f"\n{len(all_mutants)} mutants: {len(accepted)} accepted, {len(missed)} without the finding that fits",
        *missed,
        sep="\n",
    )
    assert len(all_mutants) >= 100 / step
    assert (accepted, false) == ([], [])
    assert len(missed) <= 0.1 * len(all_mutants)
