"""A profile's curves, and advice that rests on them alone."""

from collections.abc import Iterator

from warpgrade.grading.reporting.judgement import Judgement
from warpgrade.grading.reporting.placing import text_at
from warpgrade.problems.spec import ProfileSpec
from warpgrade.report import Profile, ProfilePoint, SourceLine
from warpgrade_sandbox.protocol.sources import Sources

_WORTH_SAYING = 1.05  # a smaller gain may be noise


def describe_profile(judgement: Judgement, sources: Sources) -> Profile:
    spec, replayed = judgement.spec.profile, judgement.outcome.replayed
    assert replayed
    listing = [
        SourceLine(file=path or None, line=line, source=text, ir=item.ir, ptx=item.ptx)
        for item in replayed.listing
        if item.line >= 1
        for path, line in [sources.place(item.line)]
        if (text := text_at(sources, path, line)) is not None
    ]
    if spec is None:
        return Profile(dimension=None, fixed={}, points=[], advice=[], listing=listing)
    dimension, timings = next(iter(spec.sweep)), judgement.kernel_timings()
    points = [
        ProfilePoint(
            size=case.shape[dimension],
            warps=replayed.resources[case.name].warps,
            gbps={timing.name: timing.gbps for timing in timings if timing.shape == case.shape},
            tflops={t.name: t.tflops for t in timings if t.shape == case.shape and t.tflops is not None},
        )
        for case in judgement.in_problems_order[1:]
        if case.name in replayed.resources
    ]
    advice = (
        [*advise_on_warps(points, dimension), *advise_on_alternatives(points, dimension, spec)]
        if points
        else []
    )
    return Profile(dimension=dimension, fixed=spec.shape, points=points, advice=advice, listing=listing)


def best_warps(point: ProfilePoint) -> tuple[int, float] | None:
    """The number of warps that was fastest, and its GB/s."""
    tried = {int(name[6:]): gbps for name, gbps in point.gbps.items() if name.startswith("warps-")}
    return max(tried.items(), key=lambda item: item[1], default=None)


def _gains(gains: dict[int, float], dimension: str) -> str:
    sizes = ", ".join(map(str, gains))
    return f"at {dimension} = {sizes}, by {'up to ' if len(gains) > 1 else ''}{max(gains.values()) - 1:.0%}"


def advise_on_warps(points: list[ProfilePoint], dimension: str) -> Iterator[str]:
    by_warps: dict[int, dict[int, float]] = {}
    for point in points:
        best = best_warps(point)
        if (
            best
            and best[0] != point.warps
            and (gain := best[1] / max(point.gbps["submission"], 0.1)) >= _WORTH_SAYING
        ):
            by_warps.setdefault(best[0], {})[point.size] = gain
    for warps, gains in sorted(by_warps.items()):
        yield f"num_warps={warps} made your kernel faster {_gains(gains, dimension)}."
    if not by_warps:
        yield f"No other num_warps made your kernel {_WORTH_SAYING - 1:.0%} faster at any size."


def advise_on_alternatives(points: list[ProfilePoint], dimension: str, spec: ProfileSpec) -> Iterator[str]:
    for name, description in spec.alternatives.items():
        if any(name not in point.gbps for point in points):  # a student's copy has no reference kernels
            continue
        ratios = {
            point.size: max(point.gbps[name], 0.1) / max(point.gbps["reference"], 0.1) for point in points
        }
        wins = {size: ratio for size, ratio in ratios.items() if ratio >= _WORTH_SAYING}
        losses = {size: 1 / ratio for size, ratio in ratios.items() if 1 / ratio >= _WORTH_SAYING}
        for winner, loser, gains in (
            (description, spec.reference, wins),
            (spec.reference, description, losses),
        ):
            if gains:
                yield f"In the reference kernels, {winner} beat {loser} {_gains(gains, dimension)}."
        if not wins:
            yield f"At no size did {description} gain {_WORTH_SAYING - 1:.0%} over {spec.reference}."
