"""Has a new CUDA context load what every replay needs. torch loads each of its kernels at the first call."""

import torch

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.protocol.task import Tolerance
from warpgrade_sandbox.replay import comparison


def load_common_kernels(device: Device) -> None:
    values = torch.randn(8, 64, device=device.torch_device)
    for typed in (values, values.half()):
        comparison.largest_error(typed, (typed * 2).double(), Tolerance(rtol=1.0, atol=1.0))
    guards = values.view(torch.int16).fill_(1)
    bool((torch.cat([guards, guards]) != 1).any())
