"""What only the docker sandbox has."""

import contextlib
import json
import re

import pytest

from support.deployment import Deployment, wait_until
from support.submissions import RIGHT, outcome
from warpgrade import Grader, SandboxError, Settings
from warpgrade.isolation import launcher
from warpgrade.isolation.containers import LABEL, DockerLauncher, connect
from warpgrade_sandbox.protocol.slots import Limits

pytestmark = pytest.mark.docker

ON_SIM = {"device": "sim", "sandbox": "docker", "slots": 1}


def slots():
    return set(connect().containers.list(all=True, filters={"label": LABEL}, ignore_removed=True))


@pytest.mark.slow
def test_containers_are_locked_down_replaced_when_killed_and_removed_at_the_end():
    others = slots()
    with Grader(Settings(**ON_SIM)) as grader:
        grader.warm_up()
        ours = slots() - others
        assert sorted(container.labels[LABEL] for container in ours) == ["capture", "replay"]
        for container in ours:
            host = container.attrs["HostConfig"]
            assert (host["NetworkMode"], host["ReadonlyRootfs"], host["CapDrop"]) == ("none", True, ["ALL"])
            assert (host["Privileged"], host["LogConfig"]["Type"]) == (False, "none")
            assert host["Memory"] == host["MemorySwap"] > 0 < host["PidsLimit"]
            assert container.attrs["Config"]["User"] == "65534:65534"
            assert not any(mount["RW"] for mount in container.attrs["Mounts"])
            container.kill()
        assert grader.grade(RIGHT, mode="sample").passed
    assert not [container for container in slots() - others if container.status == "running"]


def test_a_gpu_comes_through_the_toolkit_or_through_device_files():
    plan = launcher.SlotPlan("replay", "GPU-1234", Limits(), ())
    toolkit = DockerLauncher(Settings(docker_devices=[])).options(plan)
    assert [request.device_ids for request in toolkit["device_requests"]] == [["GPU-1234"]]
    files = DockerLauncher(
        Settings(docker_devices="/dev/nvidia0,/dev/nvidiactl", docker_mounts="/a,/b:/c")
    ).options(plan)
    assert (files["devices"], files["volumes"]) == (
        ["/dev/nvidia0", "/dev/nvidiactl"],
        ["/a:/a:ro", "/b:/c:ro"],
    )
    assert "device_requests" not in files


def test_a_missing_image_says_how_to_build_it():
    with pytest.raises(SandboxError, match="warpgrade build-image"):
        Grader(Settings(**ON_SIM, docker_image="warpgrade-absent"))


def test_an_image_of_another_version_is_refused(monkeypatch, caplog):
    monkeypatch.setattr(launcher, "_CODE", "another")
    with Grader(Settings(**ON_SIM)) as grader:
        assert outcome(grader.grade(RIGHT)) == ("grader_error", "grader-error")
    assert "warpgrade build-image" in caplog.text


@pytest.mark.slow
def test_without_landlock_a_container_serves_one_job(monkeypatch):
    denied = {"names": ["landlock_create_ruleset"], "action": "SCMP_ACT_ERRNO"}
    profile = json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [denied]})
    options = DockerLauncher.options
    monkeypatch.setattr(
        DockerLauncher,
        "options",
        lambda *arguments: options(*arguments) | {"security_opt": [f"seccomp={profile}"]},
    )
    leaves_a_file = f"import os\nprint(os.path.exists('/tmp/left'))\nopen('/tmp/left', 'w')\n{RIGHT}"
    with Grader(Settings(**ON_SIM)) as grader:
        reports = [grader.grade(leaves_a_file, mode="sample") for _ in range(2)]
    assert [(report.passed, report.stdout) for report in reports] == [(True, "False\n")] * 2


@pytest.mark.slow
@pytest.mark.thorough
def test_a_worker_sweeps_its_deployments_orphans_and_nothing_else(tmp_path):
    def owned_by(worker):
        label = "warpgrade.worker=" + re.search(r"Working as (\S+)", worker.printed)[1]
        return set(engine.labelled(label))

    engine = DockerLauncher(Settings())
    with contextlib.ExitStack() as stack:
        ours, theirs = (
            stack.enter_context(Deployment({"data": tmp_path / name}, tmp_path, **ON_SIM)) for name in "ab"
        )
        workers = [one.launch("worker", real=True) for one in (ours, ours, theirs)]
        victim, colleague, stranger = map(ours.ready, workers)
        orphans, spared = owned_by(victim), [owned_by(colleague), owned_by(stranger)]
        assert [len(containers) for containers in (orphans, *spared)] == [2, 2, 2]
        for container in orphans:
            stack.callback(engine.remove, container)
            connect().api.pause(container)  # one that runs would see its input close, and exit by itself
        victim.kill()
        victim.wait()
        wait_until(lambda: "Workers died." in ours.log())

        ours.ready(ours.launch("worker", real=True))  # it sweeps as it starts, sooner than the colleague
        wait_until(lambda: not owned_by(victim), seconds=10)
        assert [owned_by(colleague), owned_by(stranger)] == spared
        swept = set(re.findall(r'orphaned container was removed.*"container": "(\w+)"', ours.log()))
        assert swept == {container[:12] for container in orphans}
