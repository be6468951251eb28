"""Builds the sandbox image from the installed package, so that the two always match."""

import io
import tarfile
from collections.abc import Iterator

from warpgrade.errors import SandboxError
from warpgrade.isolation.containers import connect, docker_errors
from warpgrade.paths import BUNDLED
from warpgrade_sandbox.protocol.slots import PACKAGE_FOLDER


def build_image(tag: str, arguments: dict[str, str]) -> Iterator[str]:
    """Yields the build's output."""
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for name in ("Dockerfile", "constraints.txt"):
            archive.add(BUNDLED / name, name)
        for path in sorted(PACKAGE_FOLDER.rglob("*.py")):
            archive.add(path, f"sandbox/warpgrade_sandbox/{path.relative_to(PACKAGE_FOLDER).as_posix()}")
    context.seek(0)
    with docker_errors("build the image"):
        steps = connect().api.build(
            fileobj=context,
            custom_context=True,
            tag=tag,
            buildargs=arguments,
            rm=True,
            forcerm=True,
            decode=True,
            network_mode="host",
            timeout=3600,
        )
        for step in steps:
            if "error" in step:
                raise SandboxError(f"Docker failed to build the image: {step['error']}")
            yield step.get("stream", "")
