"""Opens a device."""

from warpgrade_sandbox.devices.cuda.device import CudaDevice
from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.sim.device import SimDevice

# Beside any device: it sees what a GPU hides.
SIMULATOR: Device = SimDevice()


def open_device(gpu: bool) -> Device:
    return CudaDevice() if gpu else SIMULATOR
