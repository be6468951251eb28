"""Whether a trace could have come from a call that the contract makes."""

from warpgrade_sandbox.faults import Fault, malformed
from warpgrade_sandbox.protocol.contract import Contract, PrescribedLaunch
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.protocol.trace import Buffer, Launch, Trace, View
from warpgrade_sandbox.tracing import layouts


def check_conformance(trace: Trace, case: Case, contract: Contract) -> None:
    if (trace.inputs.keys(), trace.outputs.keys()) != (case.inputs.keys(), case.checked.keys()):
        raise malformed("it has other tensors than the problem")
    given = _given(case, contract)
    for views, wanted_layouts in ((trace.inputs, case.inputs), (trace.outputs, case.outputs)):
        for name, view in views.items():
            wanted = wanted_layouts[name]
            if name in given:
                fits = view == View(buffer=view.buffer, **wanted.model_dump())
                fits &= trace.buffers[view.buffer] == Buffer(nbytes=wanted.end_bytes)
            elif contract.has_only("run"):
                fits = view.shape == wanted.shape and not layouts.overlaps_itself(view)
                fits &= layouts.can_stand_for(view.dtype, wanted.dtype, is_input=views is trace.inputs)
            else:
                fits = (view.shape, view.dtype) == (wanted.shape, wanted.dtype)
                fits &= views is trace.outputs or not layouts.overlaps_itself(view)
            if not fits:
                raise malformed(f"the tensor `{name}` is not as the problem has it")
    buffers = [view.buffer for name, view in (trace.inputs | trace.outputs).items() if name in given]
    if len(set(buffers)) < len(buffers):
        raise malformed("two of its tensors share a buffer")
    for name in trace.inputs.keys() & trace.outputs.keys():
        if trace.inputs[name] != trace.outputs[name] and not contract.has_only("run"):
            raise malformed(f"the tensor `{name}` is not changed in place")
    if case.launch and contract.has_only("launch"):
        _check_launch(trace, case.launch, set(buffers), len(case.unchecked))


def _given(case: Case, contract: Contract) -> set[str]:
    """The tensors that the grader made."""
    if contract.has_only("run"):
        return set()
    outputs = case.outputs if contract.has_only("solve", "launch") else {}
    return {*case.inputs, *outputs} - case.roles.weights.keys()


def _check_launch(trace: Trace, prescribed: PrescribedLaunch, given: set[int], unchecked: int) -> None:
    """A hook, or a kernel that is really a launcher, must not choose for itself."""
    steps = [step for step in trace.steps if not step.is_trial]
    launches = [step for step in steps if isinstance(step, Launch)]
    others = [step for step in steps if not isinstance(step, Launch) and step.sources]
    scratch = {number for step in steps for number in step.buffers} - given
    if (
        others
        or launches[1:]
        or len(scratch) > unchecked
        or any(one.grid != prescribed.grid for one in launches)
    ):
        message = f"This problem launches the kernel once, on the grid {prescribed.grid}, and your file changed that."
        raise Fault("forbidden-operation", message, next((step.line for step in steps if step.line), None))
