"""Finds the sizes that only a GPU would try."""

from collections.abc import Iterator

from warpgrade.authoring.findings import ProblemFault, warning
from warpgrade.authoring.spec_faults import FILE
from warpgrade.authoring.toml_lines import KeyLines
from warpgrade.problems.spec import CaseSpec, ProblemSpec


def faults_of_sizes(spec: ProblemSpec, lines: KeyLines) -> Iterator[ProblemFault]:
    if spec.requires_gpu:
        return
    for name in spec.cases[0].shape:
        largest = max(_bounds(case, name)[1] for case in spec.cases)
        # A range is sure to reach only its lower end.
        on_sim = max(_bounds(case, name)[0] for case in spec.cases if case.timed != "only")
        for index, case in enumerate(spec.cases):
            if case.timed == "only" and on_sim < _bounds(case, name)[1] == largest:
                message = (
                    f"Only a GPU tries {name} = {largest:,}: `sim` leaves out the case {case.name!r}, and is sure "
                    f"to reach only {on_sim:,}. So a kernel that is wrong above that passes there. Add a case with "
                    f"{name} = {largest} that is not only timed, and keep its other dimensions small."
                )
                yield warning(FILE, message, lines.line(("cases", index, "shape")))
                break


def _bounds(case: CaseSpec, dimension: str) -> tuple[int, int]:
    size = case.shape[dimension]
    return (size, size) if isinstance(size, int) else size
