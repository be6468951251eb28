"""The text of an imported problem's problem.py, which needs nothing but torch."""

from collections.abc import Mapping, Sequence
from string import Template

_FRAME = Template('''"""A KernelBench task, as a function of its sizes."""

$imports

ARGUMENTS = $arguments
WEIGHTS = $weights
OUTPUTS = $outputs
DEVIATIONS = $deviations


$function


class Drawing(torch.overrides.TorchFunctionMode):
    """Leaves the device to the grader, and can put normal values where the task draws its own.

    With a negative deviation, they are all negative.
    """

    def __init__(self, deviation=None):
        super().__init__()
        self.deviation = deviation

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "device"}
        if self.deviation and func in (torch.rand, torch.randn):
            values = torch.randn(*args, **kwargs)
            return self.deviation * (values if self.deviation > 0 else values.abs())
        return args[0] if func is torch.Tensor.cuda else func(*args, **kwargs)


def build(sizes):
    model, _, get_init_inputs = task(dict(sizes))
    with Drawing():
        return model(*get_init_inputs())


def weight_of(model, path):
    return functools.reduce(getattr, path.split("."), model)


def make_inputs(draw, **sizes):
    with Drawing(DEVIATIONS.get(draw)):
        given = zip(ARGUMENTS, task(sizes)[1]())
    model = build(sizes)
    weights = {name: weight_of(model, path).detach() for name, path in WEIGHTS.items()}
    return {name: value for name, value in given if torch.is_tensor(value)} | weights


@functools.cache
def model_without_weights(sizes, device, dtype):
    with torch.device(device):
        model = build(sizes)
    for weight in [weight_of(model, path) for path in WEIGHTS.values()]:
        weight.data = weight.new_empty(0)
    return model.to(dtype)


@torch.no_grad()
def forward(sizes, given):
    tensors = [value for value in given.values() if torch.is_tensor(value)]
    dtype = next((one.dtype for one in tensors if one.is_floating_point()), torch.float32)
    model = model_without_weights(sizes, tensors[0].device, dtype)
    weights = {path: given[name] for name, path in WEIGHTS.items()}
    result = torch.func.functional_call(model, weights, tuple(given[name] for name in ARGUMENTS))
    return dict(zip(OUTPUTS, [result] if torch.is_tensor(result) else result))


def expected($parameters**tensors):
    return forward(($sizes), tensors)
''')


def problem_code(
    task: tuple[str, str],
    varied: Sequence[str],
    arguments: Sequence[str],
    weights: Mapping[str, str],
    outputs: Sequence[str],
    deviations: Mapping[str, float],
) -> str:
    return _FRAME.substitute(
        imports="\n".join(dict.fromkeys([*task[0].splitlines(), "import functools", "import torch"])),
        function=task[1],
        arguments=list(arguments),
        weights=dict(weights),
        outputs=list(outputs),
        deviations=dict(deviations),
        parameters="".join(f"{name}, " for name in varied),
        sizes=" ".join(f'("{name}", {name}),' for name in varied),
    )
