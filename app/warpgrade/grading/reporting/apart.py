"""What sets the failing cases apart: something that each of them has, and no case that passes."""

from collections.abc import Iterator

from warpgrade.report import CaseResult
from warpgrade_sandbox.protocol.task import Case, Layout, dense_strides

_BLOCKS = [1 << exponent for exponent in range(4, 15)]


def setting_apart(cases: list[Case], results: list[CaseResult], *shrunk: Case) -> str | None:
    has_passed = {one.name: one.passed for one in results if not one.skipped}
    # An optional case is a degenerate one, which may pass by luck.
    ran = [one for one in cases if one.name in has_passed and not one.optional]
    failing = [*(one for one in ran if not has_passed[one.name]), *shrunk]
    passing = [one for one in ran if has_passed[one.name]]
    if not (failing and passing):
        return None
    shared = [trait for trait in _traits(failing[0]) if all(trait in _traits(case) for case in failing)]
    of_passing = {trait for case in passing for trait in _traits(case)}
    found = [trait for trait in shared if trait not in of_passing]
    if passing[1:]:  # one case differs from the others in much, by chance
        found += [
            *_of_the_scalars(failing, passing),
            *filter(None, [", and ".join(_of_the_sizes(failing, passing))]),
        ]
    if not found:
        return None
    return f"In every case that fails, and in none that passes, {found[0]}."


def _traits(case: Case) -> list[str]:
    """The likeliest to matter first."""
    tensors = case.inputs | case.checked
    arrangements = {name: _arrangement(layout) for name, layout in tensors.items()}
    return [
        *["the gradients are checked"] * case.needs_backward,
        *(f"`{name}` {words}" for name, found in arrangements.items() for words in found),
        *["a tensor is not contiguous"] * any(arrangements.values()),
        *(f"`{name}` is {value}" for name, value in case.scalars.items() if not isinstance(value, float)),
        *(f"`{name}` is {layout.dtype}" for name, layout in case.inputs.items()),
    ]


def _arrangement(layout: Layout) -> list[str]:
    axes = zip(layout.shape, layout.strides, dense_strides(layout.shape), strict=True)
    strides = [(stride, dense) for size, stride, dense in axes if size > 1]
    own = [stride for stride, _ in strides]
    if all(stride == dense for stride, dense in strides):
        return []
    kind = "is broadcast" if 0 in own else "is transposed" if own != sorted(own, reverse=True) else "has gaps"
    return [kind, "is not contiguous"]


def _of_the_scalars(failing: list[Case], passing: list[Case]) -> Iterator[str]:
    for name, value in passing[0].scalars.items():
        bad, good = ({case.scalars[name] for case in cases} for cases in (failing, passing))
        if good == {value} and value not in bad:
            yield f"`{name}` is not {value}"


def _of_the_sizes(failing: list[Case], passing: list[Case]) -> Iterator[str]:
    """Of each dimension one fact, since the cases cannot tell which of them matters."""
    for name in failing[0].shape:
        bad, good = ([case.shape[name] for case in cases] for cases in (failing, passing))
        blocks = [one for one in _BLOCKS if all(n % one for n in bad) and not any(n % one for n in good)]
        if min(bad) > max(good):
            yield f"{name} is {min(bad):,} or more"
        elif blocks:
            yield f"{name} is not a multiple of {blocks[-1]:,}"
        elif max(bad) < min(good):
            yield f"{name} is {max(bad):,} or less"
