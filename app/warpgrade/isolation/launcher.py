"""What the two kinds of sandbox have in common."""

from dataclasses import dataclass
from typing import Literal, Protocol

from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.slots import Limits, Role, SlotConfig, code_digest

SLOT_MODULE = ("-P", "-u", "-m", "warpgrade_sandbox.slot")

# All that a slot finds in its environment, beside the paths that it needs.
ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "USER": "student",  # torch asks for a name, and the password file is out of reach
    "PYTHONUTF8": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "CUDA_CACHE_DISABLE": "1",
    "TRITON_DEFAULT_FP_FUSION": "1",  # the default, of which Triton 3.9 would warn in the student's output
    # One stream needs one queue. With the default eight, contexts open at under half the rate.
    "CUDA_DEVICE_MAX_CONNECTIONS": "1",
    # The parent must have one thread when it forks.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Fresh pages cost the executor more than its arithmetic: keep freed arrays, and take huge pages.
    "GLIBC_TUNABLES": ":".join(
        f"glibc.malloc.{name}={value}"
        for name, value in {"mmap_threshold": 32 * MIB, "trim_threshold": 256 * MIB, "hugetlb": 1}.items()
    ),
}

_CODE = code_digest()


@dataclass(frozen=True)
class SlotPlan:
    role: Role
    gpu: str | None  # an index or a UUID
    limits: Limits  # the most that any job here will be allowed
    hidden: tuple[str, ...]
    once: bool = False
    nice: int = 0
    assistants: int = 0

    @property
    def scratch_bytes(self) -> int:
        """Hard limits lie above a job's, so that the supervisor is the one who names a limit."""
        return 2 * self.limits.scratch_mib * MIB

    def argument(self, confinement: Literal["local", "container", "none"], scratch: str) -> str:
        return SlotConfig(
            role=self.role,
            gpu=self.gpu is not None,
            confinement=confinement,
            scratch=scratch,
            scratch_bytes=self.scratch_bytes,
            hidden=list(self.hidden),
            once=self.once,
            assistants=self.assistants,
            nice=self.nice,
            code=_CODE,
        ).model_dump_json()


class Connection(Protocol):
    def read(self) -> bytes:
        """Blocks for the next bytes. Empty once the slot has gone."""

    def write(self, data: bytes) -> None: ...

    def diagnostics(self) -> str:
        """The end of the slot's own error output, for the operator."""

    def hang_up(self) -> None:
        """Ends the slot, so that `read` returns. Any thread may call this."""

    def close(self) -> None:
        """Removes all that the slot leaves. For the reading thread, last of all."""


class Launcher(Protocol):
    name: str

    def launch(self, plan: SlotPlan) -> Connection: ...
