"""Slots in Docker containers."""

import contextlib
import shutil
import socket
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import docker
import requests
from docker.errors import DockerException, ImageNotFound
from docker.types import DeviceRequest, LogConfig

from warpgrade.errors import SandboxError
from warpgrade.isolation.gpus import device_files
from warpgrade.isolation.launcher import ENVIRONMENT, SLOT_MODULE, Connection, SlotPlan
from warpgrade.settings import Settings
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.slots import MAX_SCRATCH_FILES, Limits

LABEL = "warpgrade.slot"
_NOBODY = "65534:65534"
_SCRATCH = "/tmp"
_SLOT_OWN_MIB = 2048  # the supervisor, the warm parent, and a poll's overshoot
_SLOT_OWN_TASKS = 64
_MOST_CONNECTIONS = 512  # all slots start at once
_STREAM_HEADER = struct.Struct(">BxxxI")
_STANDARD_OUTPUT = 1
_DIAGNOSTIC_BYTES = 4000


@contextlib.contextmanager
def docker_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (DockerException, requests.RequestException) as error:
        raise SandboxError(
            f"Docker failed to {doing}: {getattr(error, 'explanation', None) or error}"
        ) from error


def connect() -> docker.DockerClient:
    try:
        client = docker.from_env(timeout=120, max_pool_size=_MOST_CONNECTIONS)
        client.ping()
    except (DockerException, requests.RequestException):
        raise SandboxError("no Docker engine answers; start one, or set DOCKER_HOST") from None
    return client


class DockerLauncher:
    name = "docker"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client = connect()
        with docker_errors("look for the sandbox image"):
            try:
                self._client.images.get(settings.docker_image)
            except ImageNotFound:
                raise SandboxError(
                    f"there is no image {settings.docker_image}; run `warpgrade build-image`"
                ) from None

    def can_pass_gpu(self) -> bool:
        if self._settings.docker_devices or shutil.which("nvidia-container-runtime-hook"):
            return True
        with docker_errors("describe itself"):
            return "nvidia" in self._client.info().get("Runtimes", {})

    def options(self, plan: SlotPlan) -> dict[str, Any]:
        settings, limits = self._settings, plan.limits
        memory_bytes = (limits.memory_mib + _SLOT_OWN_MIB) * MIB + plan.scratch_bytes
        environment = dict(ENVIRONMENT)
        gpu_options: dict[str, Any] = {}
        if plan.gpu is not None and settings.docker_devices:
            gpu_options["devices"] = settings.docker_devices
            environment["CUDA_VISIBLE_DEVICES"] = plan.gpu
        elif plan.gpu is not None:
            capabilities = [["gpu", "compute", "utility"]]
            gpu_options["device_requests"] = [DeviceRequest(device_ids=[plan.gpu], capabilities=capabilities)]
            # When systemd reloads, it takes away every device that only the toolkit's hook gave.
            gpu_options["devices"] = device_files(plan.gpu)
        return {
            "image": settings.docker_image,
            "entrypoint": [settings.docker_python, *SLOT_MODULE, plan.argument("container", _SCRATCH)],
            "environment": [
                *(f"{name}={value}" for name, value in environment.items()),
                *settings.docker_env,
            ],
            "volumes": [
                f"{mount}:ro" if ":" in mount else f"{mount}:{mount}:ro" for mount in settings.docker_mounts
            ],
            "labels": {
                LABEL: plan.role,
                **dict(label.partition("=")[::2] for label in settings.docker_labels),
            },
            "user": _NOBODY,
            "working_dir": "/",
            "network_mode": "none",
            "ipc_mode": "none",  # and so no /dev/shm
            "read_only": True,
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "tmpfs": {
                _SCRATCH: f"exec,mode=1777,size={plan.scratch_bytes},nr_inodes={2 * MAX_SCRATCH_FILES}"
            },
            "mem_limit": memory_bytes,
            "memswap_limit": memory_bytes,
            "cpu_shares": round(1024 / 1.25**plan.nice),  # the weight that the scheduler gives that niceness
            "pids_limit": 2 * limits.tasks + _SLOT_OWN_TASKS,
            "log_config": LogConfig(type="none"),
            # When the service dies, the slot's input closes, it exits, and Docker removes it.
            "stdin_open": True,
            "auto_remove": True,
            **gpu_options,
        }

    def labelled(self, label: str) -> dict[str, dict[str, str]]:
        """The labels of each container, running or not, that has this one: NAME=VALUE."""
        with docker_errors("list containers"):
            found = self._client.api.containers(all=True, filters={"label": [LABEL, label]})
        return {container["Id"]: container["Labels"] for container in found}

    def remove(self, container_id: str) -> None:
        with contextlib.suppress(DockerException, requests.RequestException):  # it may have removed itself
            self._client.api.remove_container(container_id, force=True)

    def launch(self, plan: SlotPlan) -> Connection:
        with docker_errors("start a sandbox"):
            return _Container(self._client.containers.create(**self.options(plan)))

    def output_of_python(self, arguments: Sequence[str], gpu: str | None) -> bytes:
        """Runs the image's Python to its end, in a container like a slot's."""
        options = self.options(SlotPlan("replay", gpu, Limits(), hidden=()))
        options["entrypoint"] = [self._settings.docker_python, *arguments]
        with docker_errors("start a sandbox"):
            container = _Container(self._client.containers.create(**options))
        with contextlib.closing(container):
            return b"".join(iter(container.read, b""))


class _Container:
    def __init__(self, container: Any) -> None:
        self._container = container
        self._errors = b""
        try:
            # Attaching after the start could lose the first bytes.
            self._attachment = container.attach_socket(
                params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            )
            self._socket = getattr(self._attachment, "_sock", self._attachment)
            self._socket.settimeout(None)
            container.start()
        except BaseException:
            self._remove()
            raise

    def _read_exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (chunk := self._socket.recv(size - len(data))):
                raise EOFError
            data += chunk
        return bytes(data)

    def read(self) -> bytes:
        with contextlib.suppress(EOFError):
            while True:
                stream, size = _STREAM_HEADER.unpack(self._read_exactly(_STREAM_HEADER.size))
                data = self._read_exactly(size)
                if stream != _STANDARD_OUTPUT:
                    self._errors = (self._errors + data)[-_DIAGNOSTIC_BYTES:]
                elif data:
                    return data
        return b""

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def diagnostics(self) -> str:
        return self._errors.decode(errors="replace")

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._remove()
        for stream in (getattr(self._attachment, "_response", None), self._attachment, self._socket):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.close()  # type: ignore[union-attr]

    def _remove(self) -> None:
        with contextlib.suppress(DockerException, requests.RequestException):  # it may have removed itself
            self._container.remove(force=True)
