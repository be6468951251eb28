import pytest
import torch

from warpgrade_sandbox.devices.opening import open_device
from warpgrade_sandbox.protocol.contract import Contract, EntryName
from warpgrade_sandbox.protocol.task import Case, Draw, Layout
from warpgrade_sandbox.replay.problem import Problem

CODE = """
import torch

def make_inputs(draw, N):
    return {"a": torch.rand(N, N), "b": torch.rand(N, N)}

def expected(a, b):
    return a @ b
"""
SQUARE = Layout(dtype="float32", shape=(128, 128), strides=(128, 1))
CASE = Case(
    name="example",
    shape={"N": 128},
    scalars={},
    inputs={"a": SQUARE, "b": SQUARE},
    outputs={"c": SQUARE},
    timed=True,
    optional=False,
)


@pytest.mark.gpu
@pytest.mark.parametrize(("tolerance", "lets_tf32_through"), [(1e-5, False), (1e-2, True)])
def test_torchs_baseline_uses_tf32_only_where_the_tolerance_lets_a_kernel(tolerance, lets_tf32_through):
    gpu = open_device(gpu=True)
    problem = Problem(
        {"problem.py": CODE},
        Contract(entries=[EntryName(kind="solve", name="solve")], kernels=["kernel"]),
        gpu,
        gpu.real_card,
    )
    draw = Draw(name="plain", description="", rtol=tolerance, atol=1e-8)
    problem.settle_precision(CASE, draw, gpu)
    inputs = problem.fresh_inputs(CASE, draw, gpu)()
    product = problem.baselines(CASE, inputs)["torch"]()
    is_exact = torch.allclose(product.double(), problem.expected(CASE, inputs)["c"], rtol=1e-5, atol=0)
    assert is_exact != (lets_tf32_through and torch.cuda.get_device_capability() >= (8, 0))
