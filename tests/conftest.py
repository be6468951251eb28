import functools
import os

import pytest
from hypothesis import HealthCheck, settings

from warpgrade import Grader, SandboxError, Settings
from warpgrade.isolation.containers import DockerLauncher

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-docker", action="store_true", help="fail, not skip, without a Docker engine")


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


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("needs a real NVIDIA GPU")
    if item.get_closest_marker("docker") and (obstacle := _docker_obstacle()):
        (pytest.fail if item.config.getoption("--require-docker") else pytest.skip)(obstacle)


@pytest.fixture(scope="session", autouse=True)
def data_folder(tmp_path_factory):
    """Keeps every test away from the user's own data."""
    folder = tmp_path_factory.mktemp("data")
    os.environ["WARPGRADE_DATA"] = str(folder)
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
