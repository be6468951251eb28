import functools
import json
import os
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import postgres
from warpgrade import Grader, SandboxError, Settings
from warpgrade.isolation.containers import DockerLauncher

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-docker", action="store_true", help="fail, not skip, without a Docker engine")
    parser.addoption("--require-all", action="store_true", help="fail, not skip, without anything but a GPU")
    parser.addoption(
        "--thorough", action="store_true", help="run every variant of the dearest tests, not a choice"
    )


def pytest_collection_modifyitems(config, items):
    """`@pytest.mark.thorough(*ids)` keeps those variants, or the whole test, for --thorough. An id may be a glob."""

    def is_extra(item):
        marker = item.get_closest_marker("thorough")
        return marker and (not marker.args or any(fnmatchcase(item.callspec.id, one) for one in marker.args))

    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=list(filter(is_extra, items)))
        items[:] = [item for item in items if not is_extra(item)]
    # Side by side, the last files decide how long one process waits for the other, and these are short.
    items.sort(key=lambda item: item.nodeid.startswith("tests/sandbox/"))


@functools.cache
def _docker_obstacle():
    try:
        DockerLauncher(Settings())
    except SandboxError as error:
        return str(error)
    return None


@functools.cache
def _has_gpu():
    import torch

    return torch.cuda.is_available()


_OBSTACLES = {
    "docker": _docker_obstacle,
    "postgres": lambda: None if postgres.programs() else "needs PostgreSQL: apt-get install postgresql",
    "root": lambda: None if os.geteuid() == 0 else "needs root",
    "browser": lambda: (
        None
        if shutil.which("chromium-headless-shell") or shutil.which("chromium")
        else "needs Chromium: apt-get install chromium-headless-shell"
    ),
    "firefox": lambda: (
        None
        if shutil.which("firefox-esr") and shutil.which("geckodriver")
        else "needs firefox-esr and geckodriver"
    ),
}


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("needs a real NVIDIA GPU")
    for marker, find_obstacle in _OBSTACLES.items():
        if item.get_closest_marker(marker) and (obstacle := find_obstacle()):
            option = item.config.getoption
            is_required = option("--require-all") or (marker == "docker" and option("--require-docker"))
            (pytest.fail if is_required else pytest.skip)(obstacle)


@pytest.fixture(scope="session", autouse=True)
def data_folder(tmp_path_factory):
    """Keeps every test away from the user's own data."""
    folder = tmp_path_factory.mktemp("data")
    os.environ["WARPGRADE_DATA"] = str(folder)
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("config"))
    os.environ["WARPGRADE_NICE"] = "0"  # or tests that run side by side would starve a worker's sandboxes
    for name in ("DATABASE_URL", "SERVER", "TOKEN"):
        os.environ.pop(f"WARPGRADE_{name}", None)
    return folder


@pytest.fixture(scope="session")
def graders(data_folder):
    """One warm grader for each set of settings, shared by the whole run."""
    made = {}

    def get(device="sim", sandbox="local", **others):
        key = (device, sandbox, *others.items())
        if key not in made:
            made[key] = Grader(Settings(device=device, sandbox=sandbox, **{"slots": 1, **others}))
        return made[key]

    yield get
    for grader in made.values():
        grader.close()


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=["local", pytest.param("docker", marks=pytest.mark.docker)])
def sandbox(request):
    return request.param


@pytest.fixture
def grader(graders, device):
    return graders(device)


@pytest.fixture
def sim(graders):
    return graders("sim")


@pytest.fixture(scope="session")
def gpu_reports():
    """By mode: what a real GPU gave the row-per-program softmax."""
    return json.loads((Path(__file__).parent / "fixtures/gpu_reports.json").read_text())


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.running() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def new_storage(request, tmp_path_factory):
    """Makes the settings of an empty database, of each kind in turn."""
    server = request.getfixturevalue("postgres_server") if request.param == "postgres" else None

    def make():
        settings = {"data": tmp_path_factory.mktemp("storage")}
        if server:
            settings["database_url"] = server.new_database()
        return settings

    return make
