"""Runs a task's problem.py on real values, for the kinds of input that it can bear and its tolerance."""

import math
from collections.abc import Iterator, Sequence
from types import ModuleType

import torch

from warpgrade_sandbox.kernelbench.source import UnsuitedError
from warpgrade_sandbox.protocol.survey import DrawName, SurveyedCase
from warpgrade_sandbox.protocol.task import Tolerance
from warpgrade_sandbox.replay import comparison
from warpgrade_sandbox.replay.authors_code import Tensors

_SEEDS = (1, 2)
_LOOSEST = 1e-2
_WIDE = (30.0, 8.0)  # the first overflows exp in float32


class Trial:
    def __init__(self, code: ModuleType, cases: Sequence[SurveyedCase]) -> None:
        self._code, self.cases = code, list(cases)

    def settle(self, tolerance: float) -> tuple[dict[DrawName, float | None], float]:
        """The draws, and the tolerance: looser if torch itself needs that. Drops the cases that cannot meet it."""
        inputs = self._inputs(self.cases[0], None, _SEEDS[0])
        if not _agree(self._answer(self.cases[0], inputs), self._answer(self.cases[0], inputs), 0):
            raise UnsuitedError("Its forward draws random numbers, as dropout does, so it has no one answer.")
        self._refuse_a_constant()
        errors = [self._torchs_error(case, None) for case in self.cases]
        if not math.isfinite(errors[0]):
            raise UnsuitedError("On its own inputs it gives NaN or an infinity, so no answer can be judged.")
        while not _suits(errors[0], tolerance):
            if tolerance >= _LOOSEST:
                message = (
                    f"On its own inputs torch itself is off by {errors[0]:.0e}. Give a looser --tolerance."
                )
                raise UnsuitedError(message)
            tolerance = min(_LOOSEST, float(f"{10 * tolerance:g}"))
        # Small sizes can make a task ill-conditioned, as when a group is left with one value.
        self.cases = [case for case, one in zip(self.cases, errors, strict=True) if _suits(one, tolerance)]
        draws: dict[DrawName, float | None] = {"as-given": None}
        choices: dict[DrawName, Sequence[float]] = {"signed": [1.0], "negative": [-1.0], "wide": _WIDE}
        for name, deviations in choices.items():
            if deviation := next(self._bearable(deviations, inputs, tolerance), None):
                draws[name] = deviation
        return draws, tolerance

    def _bearable(self, deviations: Sequence[float], own: Tensors, tolerance: float) -> Iterator[float]:
        for deviation in deviations:
            try:
                is_new = not _agree(self._inputs(self.cases[0], deviation, _SEEDS[0]), own, 0)
                errors = (self._torchs_error(case, deviation) for case in self.cases)
                if is_new and all(_suits(error, tolerance) for error in errors):
                    yield deviation
            except (RuntimeError, ValueError, AssertionError):  # such as a probability that is none
                continue

    def _refuse_a_constant(self) -> None:
        example = self.cases[0]
        for deviation in (None, 1.0, *_WIDE):
            first, second = (self._answer(example, self._inputs(example, deviation, s)) for s in _SEEDS)
            if not _agree(first, second, comparison.LEAST_SCALE):
                return
        raise UnsuitedError("Its result is the same whatever the inputs, so a fill would pass.")

    def _inputs(self, case: SurveyedCase, deviation: float | None, seed: int) -> Tensors:
        torch.default_generator.manual_seed(seed)
        self._code.DEVIATIONS["trial"] = deviation
        inputs: Tensors = self._code.make_inputs("trial", **case.sizes)
        return inputs

    def _answer(self, case: SurveyedCase, inputs: Tensors, is_exact: bool = True) -> Tensors:
        given = {
            name: one.to(torch.float64 if is_exact and one.is_floating_point() else one.dtype, copy=True)
            for name, one in inputs.items()
        }
        outputs: Tensors = self._code.expected(**given, **case.scalars, **case.sizes)
        return outputs

    def _torchs_error(self, case: SurveyedCase, deviation: float | None) -> float:
        worst, measure = 0.0, Tolerance(rtol=1, atol=1, is_scaled=True)
        for seed in _SEEDS:
            inputs = self._inputs(case, deviation, seed)
            exact, own = self._answer(case, inputs), self._answer(case, inputs, is_exact=False)
            if not all(one.isfinite().all() for one in exact.values()):
                return math.inf
            worst = max(worst, *(comparison.largest_error(own[n], exact[n], measure) for n in exact))
        return worst


def _suits(error: float, tolerance: float) -> bool:
    """An answer may be less exact than torch. A large error is mostly the last rounding, which both make."""
    return error * (2 if tolerance >= _LOOSEST else 5) <= tolerance


def _agree(ours: Tensors, theirs: Tensors, atol: float) -> bool:
    return all(torch.allclose(one, theirs[name], 0, atol, equal_nan=True) for name, one in ours.items())
