"""docker-compose.yml, its images, and the commands that it leans on."""

import contextlib
import json
import re
import subprocess
import sys
import tomllib

import pytest
import yaml
from typer.testing import CliRunner

from support import compose
from support.compose import ROOT, Project
from support.deployment import wait_until
from support.submissions import RIGHT
from warpgrade import Settings
from warpgrade.cli.hosting import app
from warpgrade.isolation.containers import LABEL, connect
from warpgrade.store.database import Database
from warpgrade.worker.health import Health
from warpgrade.worker.worker import DRAIN_SECONDS

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
WARPGRADE = [sys.executable, "-m", "warpgrade"]


def test_the_service_group_is_the_dependencies_less_the_sandboxs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [
        one for one in project["project"]["dependencies"] if not re.match(r"(numpy|torch|triton)\b", one)
    ]
    assert sorted(project["dependency-groups"]["service"]) == sorted(wanted)


def test_every_setting_of_a_server_can_be_passed():
    passed = {*SERVICES["api"]["environment"], *SERVICES["worker-gpu"]["environment"]}
    left_out = {name for name in Settings.model_fields if f"WARPGRADE_{name.upper()}" not in passed}
    assert left_out == {"data", "host", "port", "server", "token"}


def test_only_workers_get_the_socket_and_they_have_time_to_drain():
    with_socket = [name for name, service in SERVICES.items() if "docker.sock" in str(service)]
    assert with_socket == ["worker-cpu", "worker-gpu"]
    for name in with_socket:
        assert int(SERVICES[name]["stop_grace_period"].removesuffix("s")) > DRAIN_SECONDS + 10


def test_only_the_api_is_published_and_on_loopback():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports == ["${API_ADDRESS:-127.0.0.1:8000}:8000"]


def test_a_worker_is_healthy_only_while_it_can_grade(tmp_path, sim):
    def check():
        result = CliRunner().invoke(app, ["worker-health", "--data", str(tmp_path)])
        return result.exit_code, result.stdout.strip().removeprefix(f"{worker_id} is ")

    worker_id = None
    assert check() == (1, "No worker is running here.")
    with contextlib.closing(Database.of(Settings(data=tmp_path))) as database:
        health = Health(database, on_change=lambda: health.beat())
        worker_id = health.id
        health.become("ready")
        assert check() == (1, "overdue for a self-test.")
        assert health.vouches_for(sim.grade(RIGHT, mode="sample"), sim)
        health.beat()
        assert check() == (0, "ready.")
        health.become("failed", "The GPU is gone.")
        assert check() == (1, "failed. The GPU is gone.")


def test_a_backup_to_a_full_disk_fails(tmp_path):
    Database.of(Settings(data=tmp_path)).close()
    with open("/dev/full", "wb") as full:
        command = [*WARPGRADE, "backup", "-", "--data", tmp_path]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (2, "Cannot write the backup: No space left on device.\n")


@pytest.fixture
def new_project(request, tmp_path):
    if obstacle := compose.obstacle():
        (pytest.fail if request.config.getoption("--require-all") else pytest.skip)(obstacle)
    return lambda **variables: Project(tmp_path, **variables)


@pytest.mark.docker
@pytest.mark.root
def test_the_example_is_whole_but_for_a_password(new_project):
    assert b"POSTGRES_PASSWORD" in new_project().run("config", status=1).stderr
    listed = new_project(POSTGRES_PASSWORD="secret").run("config", "--services").stdout
    assert sorted(listed.decode().split()) == ["api", "db", "sandbox", "worker-gpu"]


@pytest.mark.docker
@pytest.mark.root
@pytest.mark.slow
def test_the_cpu_profile_grades_a_file_is_backed_up_and_stops_cleanly(new_project, request, tmp_path):
    project = new_project(
        COMPOSE_PROFILES="cpu",
        POSTGRES_PASSWORD='p@ss:/?#%41 $HOME&"',
        WARPGRADE_PUBLIC_URL="https://grader.test",
        WARPGRADE_SLOTS=1,
    )
    request.addfinalizer(project.remove)
    project.run("build", "api")  # first, so that the worker's image comes from the cache
    project.run("up", "--detach")

    def log(service):
        return project.run("logs", "--no-log-prefix", service).stdout.decode()

    def has_started(service):
        assert project.inspect(service)["RestartCount"] == 0, log(service)
        return re.search("Listening on|Working as", log(service))

    def sandboxes():
        return connect().api.containers(
            filters={"label": LABEL, "ancestor": f"{project.name}-sandbox:compose"}
        )

    wait_until(lambda: has_started("api"))
    assert "https://grader.test/" in log("api")
    token = re.search(r"wg_[\w-]+", log("api"))[0]
    report = project.curl(
        "/api/v1/problems/softmax/submissions?wait=120",
        *("-H", f"Authorization: Bearer {token}", "-H", "X-Forwarded-For: 192.0.2.7"),
        *("-F", f"file=@{ROOT}/problems/softmax/solutions/accepted/row_per_program.py"),
    )["report"]
    assert report, log("worker-cpu")
    assert (report["verdict"], report["sandbox"]) == ("accepted", "docker")
    wait_until(lambda: project.curl("/readyz")["sandbox"])
    assert json.loads(re.search(r"^.*/submissions\".*$", log("api"), re.M)[0])["client"] == "192.0.2.7"

    survey = "import importlib.util as u, os; print(os.getuid(), u.find_spec('torch'), u.find_spec('triton'))"
    assert project.run("exec", "-T", "api", "python3", "-c", survey).stdout == b"10001 None None\n"
    project.run("exec", "-T", "api", "warpgrade", "worker-health", status=1)  # another container's is not its

    backup = project.run("exec", "-T", "api", "warpgrade", "backup", "-").stdout
    restored = subprocess.check_output([*WARPGRADE, "restore", "-", "--data", tmp_path / "new"], input=backup)
    assert restored == b"Restored 1 users, 1 submissions, 1 grades.\n"

    lasting = ("db", "api", "worker-cpu")
    wait_until(lambda: all(project.inspect(one)["State"]["Health"]["Status"] == "healthy" for one in lasting))
    assert len(sandboxes()) == 2
    project.run("stop")
    assert [project.inspect(one)["State"]["ExitCode"] for one in lasting] == [0, 0, 0]
    assert sandboxes() == []
