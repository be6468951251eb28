"""`warpgrade doctor`."""

from warpgrade.errors import SandboxError
from warpgrade.grading.grader import Grader
from warpgrade.isolation.containers import DockerLauncher
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.folder import bundled_slugs
from warpgrade.settings import Settings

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
        if machine.launcher.name != "docker":
            print(f"         In production use docker, for its hard limits: {_way_to_docker(settings)}.")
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
