"""Whether the torch steps that a problem allows would solve it with no kernel."""

from collections.abc import Callable, Collection

from warpgrade_sandbox.protocol.torch_operations import CLASS_OF, is_allowed, plain_name
from warpgrade_sandbox.protocol.trace import TorchStep
from warpgrade_sandbox.replay.authors_code import Tensors
from warpgrade_sandbox.tracing.cutting import Cutter
from warpgrade_sandbox.tracing.flow import Moment
from warpgrade_sandbox.tracing.interception import tensors_in
from warpgrade_sandbox.tracing.tracer import Tracer


def operations_of(function: Callable[[], object], inputs: Tensors) -> set[str] | None:
    """Those between these inputs and the function's result. None if its Python takes values from them."""
    tracer = Tracer("problem.py")
    with tracer.recording({}) as recorder:
        given = {name: Moment(recorder.buffers.view(tensor), 0) for name, tensor in inputs.items()}
        with tracer.watching():
            result = function()
    results = tensors_in(result.values() if isinstance(result, dict) else [result])
    made = {str(n): Moment(recorder.buffers.view(one), len(recorder.steps)) for n, one in enumerate(results)}
    cutter, views = Cutter(recorder), [moment.view for moment in given.values()]
    if recorder.escapes:
        return None
    steps = (recorder.steps[index] for index in cutter.flow.reached(cutter.flow.needed(made.values()), views))
    operations = {step.operation for step in steps if isinstance(step, TorchStep)}
    # A view of an input has yet to be copied to the output.
    is_a_view = {view.buffer for view in views} & {moment.view.buffer for moment in made.values()}
    return operations | ({"copy"} if is_a_view else set())


def loophole(operations: set[str], allowed: Collection[str]) -> tuple[bool, str] | None:
    """Whether it is certain, and what to tell the author."""

    def can(operation: str) -> bool:
        kind = CLASS_OF.get(operation)
        is_a_sum_with_zero = operation == "copy" and "pointwise" in allowed
        return is_a_sum_with_zero or is_allowed(operation, kind, allowed)

    names = ", ".join(f"`{plain_name(name)}`" for name in sorted(operations)) or "fills"
    if all(map(can, operations)):
        message = f"torch solves this problem with no kernel, by steps that it allows: {names}."
        return any(name != "fill" for name in allowed), f"{message} Allow less, or ask for more."
    if "pointwise" in allowed and "reduce" in allowed and operations <= CLASS_OF.keys():
        return False, (
            f"Pointwise steps and reductions can be put together to do what {names} do, so torch can solve this "
            "problem with next to no kernel. List single operations instead."
        )
    return None
