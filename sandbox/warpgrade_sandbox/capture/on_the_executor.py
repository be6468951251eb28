"""Runs a launch on the executor, wherever its tensors are."""

import dataclasses
import sys
import time
from collections.abc import Sequence
from typing import Any

import torch

from warpgrade_sandbox.devices.calls import bind
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.devices.work import Watch
from warpgrade_sandbox.kernels.compiled import Call
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.tracing.interception import tensors_in

_CUT_SHORT = (
    "[A launch took long and was cut short here, so what Python prints of its results means nothing.]\n"
)


def run_on_copies(call: Call, watch: Watch | None = None, keeps_results: bool = False) -> None:
    """For a kernel that makes no pointer from an integer."""
    storages = {tensor.untyped_storage(): None for tensor in tensors_in(call.arguments)}
    copies = {storage: storage.cpu() for storage in storages}

    def copied(tensor: torch.Tensor) -> torch.Tensor:
        place = (copies[tensor.untyped_storage()], tensor.storage_offset(), tensor.shape, tensor.stride())
        return torch.empty(0, dtype=tensor.dtype).set_(*place)

    arguments = [copied(value) if isinstance(value, torch.Tensor) else value for value in call.arguments]
    SIMULATOR.run([bind(dataclasses.replace(call, arguments=arguments))], watch)
    for storage in storages if keeps_results else ():
        storage.copy_(copies[storage])


class OutOfPatience(Exception):
    pass


class Patience:
    """The processor time that the launches of a literal capture share. They run only for Python's prints."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline: float | None = None

    def watch(self) -> Watch:
        deadline = self._deadline = self._deadline or time.thread_time() + self._seconds

        def wrap(op: Operation, step: Any) -> Any:
            def timed(*operands: Any) -> Sequence[Any]:
                if time.thread_time() > deadline:
                    sys.stdout.write(_CUT_SHORT)
                    raise OutOfPatience
                return step(*operands)  # type: ignore[no-any-return]

            return timed

        return Watch(wrap=wrap)
