"""docker-compose.yml on the engine of .ci/docker-engine, whose networks are in a namespace of their own."""

import json
import os
import secrets
import shutil
import socket
import struct
import subprocess
from pathlib import Path

from support.postgres import free_port
from warpgrade.isolation.containers import connect

ROOT = Path(__file__).parents[2]

_STAND_INS = {
    "BUILD_IMAGE": "warpgrade-service-base",
    "SERVICE_BASE_IMAGE": "warpgrade-service-base",
    "SANDBOX_BASE_IMAGE": "warpgrade-base",
    "POSTGRES_IMAGE": "warpgrade-postgres",
}


def _engine_socket():
    return os.environ.get("DOCKER_HOST", "").partition("unix://")[2]


def _engine_network():
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(_engine_socket())
        (pid,) = struct.unpack("i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
    return f"/proc/{pid}/ns/net"


def obstacle():
    if not shutil.which("docker-compose"):
        return "needs docker-compose on PATH"
    has_images = _engine_socket() and all(connect().images.list(name) for name in _STAND_INS.values())
    if not has_images or os.path.samefile(_engine_network(), "/proc/self/ns/net"):
        return "needs the engine that .ci/docker-engine starts"
    return None


class Project:
    def __init__(self, folder, **variables):
        self.name, self.address = f"warpgrade-{secrets.token_hex(4)}", f"127.0.0.1:{free_port()}"
        variables |= _STAND_INS | {"API_ADDRESS": self.address, "DOCKER_SOCKET": _engine_socket()}
        self._file = folder / ".env"
        lines = [f"{name}='{value}'\n" for name, value in variables.items()]
        self._file.write_text((ROOT / ".env.example").read_text() + "".join(lines))

    def run(self, *arguments, status=0):
        # The shell's variables would win over the file's.
        environment = {name: os.environ[name] for name in ("PATH", "DOCKER_HOST")}
        result = subprocess.run(
            ["docker-compose", "--project-name", self.name, "--env-file", self._file, *arguments],
            cwd=ROOT,
            env=environment | {"HOME": self._file.parent},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=600,
        )
        assert result.returncode == status, (result.stdout + result.stderr).decode(errors="replace")[-5000:]
        return result

    def remove(self):
        self.run("down", "--volumes", "--timeout", "5")
        for image in connect().images.list(f"{self.name}-*"):
            for tag in image.tags:
                if tag.startswith(self.name):
                    connect().images.remove(tag, force=True)

    def inspect(self, service):
        return connect().api.inspect_container(f"{self.name}-{service}-1")

    def curl(self, path, *options):
        command = [
            "curl",
            "-sS",
            "--fail-with-body",
            "--noproxy",
            "*",
            *options,
            f"http://{self.address}{path}",
        ]
        return json.loads(subprocess.check_output(["nsenter", f"--net={_engine_network()}", *command]))
