"""A forged trace cannot choose easier tensors than the contract gives."""

import pytest

from support.operators import problem_of
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.trace import Buffer, Trace, View
from warpgrade_sandbox.replay.conformance import check_conformance

SPEC = problem_of(
    """
    entry.module = "Net"
    inputs.x = { shape = [4, 6] }
    inputs.state = { shape = [4, 6] }
    inputs.w = { shape = [4, 6], weight = "w" }
    inputs.dy = { shape = [4, 6], upstream = true }
    outputs.y = { shape = [4, 6] }
    outputs.state = { shape = [4, 6] }
    outputs.dx = { shape = [4, 6], gradient_of = "x" }
    cases = [{ name = "example", group = "all", shape = {}, upstream = "transposed" }]
    """,
    "",
).spec
CASE = SPEC.case(SPEC.cases[0], 0)
BUFFERS = {name: number for number, name in enumerate(CASE.inputs | CASE.outputs)}


def check(side="inputs", name="x", **changes):
    views = {
        one: {n: View(buffer=BUFFERS[n], **layout.model_dump()) for n, layout in getattr(CASE, one).items()}
        for one in ("inputs", "outputs")
    }
    views[side][name] = views[side][name].model_copy(update=changes)
    trace = Trace(buffers=dict.fromkeys(BUFFERS.values(), Buffer(nbytes=96)), steps=(), **views)
    check_conformance(trace, CASE, SPEC.entry.contract)


@pytest.mark.parametrize(
    ("side", "name", "allowed", "forged"),
    [
        ("inputs", "dy", {}, {"strides": (6, 1)}),
        ("inputs", "x", {}, {"buffer": BUFFERS["dy"]}),
        ("inputs", "w", {"strides": (1, 4)}, {"strides": (0, 1)}),
        ("inputs", "w", {}, {"dtype": "float16"}),
        ("outputs", "y", {"strides": (0, 0)}, {"shape": (1, 1)}),
        ("outputs", "dx", {"buffer": BUFFERS["dy"]}, {"dtype": "bfloat16"}),
        ("outputs", "state", {}, {"buffer": BUFFERS["y"]}),
    ],
)
def test_only_the_students_own_choices_are_free(side, name, allowed, forged):
    check(side, name, **allowed)
    with pytest.raises(Fault, match="not valid"):
        check(side, name, **forged)
