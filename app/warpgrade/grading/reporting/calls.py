"""The grader's call of an entry, as lines of Python that a student can run at home."""

import re
from collections.abc import Iterator

from warpgrade.problems.spec import ProblemSpec
from warpgrade_sandbox.protocol.contract import EntryName
from warpgrade_sandbox.protocol.lists import as_lists, declared_name, declared_names
from warpgrade_sandbox.protocol.task import Case, Layout, dense_strides


def _new(function: str, layout: Layout, *more: object) -> str:
    return f'torch.{function}({", ".join(map(str, (layout.shape, *more)))}, dtype=torch.{layout.dtype}, device="cuda")'


def tensor_lines(spec: ProblemSpec, case: Case, entry: EntryName, making: str) -> Iterator[str]:
    """What follows the author's own lines, which make the inputs."""
    is_given = entry.kind in ("solve", "launch")
    outputs = {name: layout for name, layout in case.outputs.items() if is_given and name not in case.inputs}
    unmade = [name for name in case.roles.upstream if not re.search(rf"\b{declared_name(name)}\b", making)]
    made = {name: _new("randn", case.inputs[name]) for name in unmade}
    for name, text in as_lists(made | {name: _new("zeros", one) for name, one in outputs.items()}).items():
        yield f"{name} = {text if isinstance(text, str) else '[' + ', '.join(text) + ']'}"
    reshaped = next((one.shapes for one in spec.cases if one.name == case.name), {})
    for name, layout in case.inputs.items():
        if name in reshaped and name not in unmade:
            yield f"{name} = {name}.flatten()[torch.arange({layout.elements}) % {name}.numel()].view({layout.shape})"
        if layout.dtype != spec.inputs[declared_name(name)].dtype:
            yield f"{name} = {name}.to(torch.{layout.dtype})"
    for name, layout in (case.inputs | outputs).items():
        if 0 in layout.strides:
            yield f"{name} = {name}.flatten()[0].clone().expand({layout.shape})"
        elif layout.strides != dense_strides(layout.shape):
            yield f"{name} = {_new('empty_strided', layout, layout.strides)}.copy_({name})"


def call_lines(case: Case, entry: EntryName) -> Iterator[str]:
    roles, scalars = case.roles, list(map(str, case.scalars.values()))
    if entry.kind == "solve":
        yield f"solve({', '.join([*declared_names([*case.inputs, *case.outputs]), *scalars])})"
        return
    if case.launch and entry.kind == "launch":
        constants = (f"{name}={value}" for name, value in case.launch.constants.items())
        yield f"{entry.name}[{case.launch.grid}]({', '.join([*map(str, case.launch.arguments), *constants])})"
        return
    callee = {"autograd": f"{entry.name}.apply", "module": "module"}.get(entry.kind, entry.name)
    if entry.kind == "module":
        yield f"module = {entry.name}({case.init}).cuda()"
        if weights := ", ".join(f'"{path}": {name}' for name, path in roles.weights.items()):
            yield f"module.load_state_dict({{{weights}}}, strict=False, assign=True)"
    sources = [
        f'module.get_parameter("{roles.weights[n]}")' if n in roles.weights else n
        for n in roles.gradients.values()
    ]
    yield from (f"{source}.requires_grad_()" for source in sources)
    passed = declared_names(name for name in case.inputs if name not in (*roles.weights, *roles.upstream))
    yield f"result = {callee}({', '.join([*passed, *scalars])})"
    if case.needs_backward:
        results = f"result[:{len(roles.upstream)}]" if len(case.returned) > 1 else "result"
        yield f"gradients = torch.autograd.grad({results}, [{', '.join(sources)}], [{', '.join(roles.upstream)}])"
