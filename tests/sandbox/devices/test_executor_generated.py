import pytest
import torch

from support.generated import generate, run_in_numpy
from support.kernels import launch
from warpgrade_sandbox.devices.sim import executor

pytestmark = pytest.mark.internals


def assert_same_outputs(actual, expected, source):
    torch.testing.assert_close(actual[0], expected[0], rtol=1e-4, atol=1e-4, msg=lambda text: text + source)
    assert torch.equal(actual[1], expected[1]), source


@pytest.mark.parametrize("seed", range(60))
def test_the_executor_agrees_with_numpy(seed, monkeypatch):
    if seed % 2:  # so that the grid takes several chunks
        monkeypatch.setattr(executor, "CHUNK_LANES", 256)
    source, grid, actual = generate(seed)
    _, _, expected = generate(seed)
    launch("sim", source, grid, *actual)
    run_in_numpy(source, grid, expected)
    assert_same_outputs(actual, expected, source)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(1000, 1100))
def test_the_executor_agrees_with_a_real_gpu(seed):
    source, grid, simulated = generate(seed)
    _, _, real = generate(seed)
    launch("sim", source, grid, *simulated)
    launch("cuda", source, grid, *real)
    assert_same_outputs(simulated, real, source)
