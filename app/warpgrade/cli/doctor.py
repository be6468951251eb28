"""`warpgrade doctor`."""

from warpgrade.errors import SandboxError
from warpgrade.grading.grader import Grader
from warpgrade.isolation.containers import DockerLauncher
from warpgrade.isolation.probe import probe_image
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.folder import bundled_slugs
from warpgrade.settings import Settings
from warpgrade.store.database import sqlite_obstacle

_BETTER_DEVICE = (
    "`sim` gives the same verdicts, but no times. For those, use Linux with an NVIDIA GPU, its driver and "
    "a CUDA build of torch; with Docker, also the NVIDIA container toolkit."
)


def examine_and_advise(settings: Settings) -> None:
    with Grader(settings, once=True) as grader:
        machine = grader.machine
        device = "cuda" if machine.gpus else f"sim, as an {settings.sim_gpu.upper()}"
        print(f"Device:  {device}, because {machine.device_reason}.")
        if not machine.gpus:
            print(f"         {_BETTER_DEVICE}")
        print(f"Sandbox: {machine.launcher.name}, because {machine.sandbox_reason}.")
        if not isinstance(machine.launcher, DockerLauncher):
            print(f"         In production use docker, for its hard limits: {_way_to_docker(settings)}.")
        elif obstacle := probe_image(machine.launcher, None).obstacle:
            print(f"         Each grade starts new containers, which is slow, because {obstacle}.")
        if not settings.database_url and (obstacle := sqlite_obstacle()):
            print(f"Service: it cannot start, though `warpgrade grade` works. {obstacle}")
        slug = bundled_slugs()[0]
        grader.warm_up(slug)
        solution = min((BUNDLED_PROBLEMS / slug / "solutions" / "accepted").glob("*.py"))
        report = grader.grade(solution.read_bytes(), slug, mode="sample")
    if not report.passed:
        raise SandboxError(f"Test:    a right solution got {report.verdict}: {report.summary}")
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    print(f"Test:    a right solution was accepted in {report.timing.wall_ms} ms ({versions}).")


def _way_to_docker(settings: Settings) -> str:
    try:
        DockerLauncher(settings)
    except SandboxError as error:
        return f"{error}; then pass `--sandbox docker`"
    return "it is ready, so pass `--sandbox docker`"
