"""One test for each promise of the sandbox, run for real in both kinds."""

import json
import os
import socket
import tempfile
import textwrap
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.submissions import LOAD, RIGHT, captured_on_gpu, codes, edit, in_run, outcome, problem
from warpgrade import Grader, Settings
from warpgrade.paths import BUNDLED_PROBLEMS, PACKAGE
from warpgrade.store.database import FILE_NAME, Database


@pytest.fixture
def confined(graders, device, sandbox):
    return graders(device, sandbox)


def grade(grader, code, **limits):
    """Beside a GPU, in the sandbox that has it. The other is the same as on `sim`."""
    limited = problem(**limits)
    return grader.grade(
        in_run(code), captured_on_gpu(limited) if grader.machine.gpus else limited, mode="sample"
    )


def attempts(grader, setup="", **statements):
    """Runs each statement in the sandbox, and says for each which exception stopped it."""
    code = textwrap.dedent(setup) + textwrap.dedent(f"""
        import ctypes, fcntl, json, os, resource, signal, socket, subprocess
        libc = ctypes.CDLL(None, use_errno=True)
        def c(function, *arguments):
            if getattr(libc, function)(*arguments) < 0:
                raise OSError(ctypes.get_errno(), function)
        results = {{}}
        for name, statement in {statements!r}.items():
            try:
                exec(statement, dict(locals()))
                results[name] = "allowed"
            except OSError as error:
                results[name] = type(error).__name__
        print(json.dumps(results))
    """)
    report = grade(grader, code)
    assert report.passed, report.summary
    return json.loads(report.stdout)


def assert_all_refused(grader, setup="", **statements):
    assert attempts(grader, setup, **statements) == dict.fromkeys(statements, "PermissionError")


def processes_named(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/comm"):
        try:
            found += [int(path.parent.name)] * (path.read_text().strip() == marker)
        except OSError:
            continue
    return found


def test_an_endless_loop_is_a_time_limit_and_the_next_file_is_graded(confined):
    report = grade(confined, "print('so far')\nwhile True: pass", capture_seconds=2)
    assert (outcome(report), report.stdout) == (("time_limit", "time-limit"), "so far\n")
    assert grade(confined, "").passed


@pytest.mark.thorough("docker")
def test_a_kernel_that_never_ends_is_a_time_limit_on_sim(graders, sandbox):
    source = edit(
        "row = tl.program_id(0)", "row = tl.program_id(0)\nwhile width > 0:\n    tl.store(y_ptr, 1.0)"
    )
    report = graders("sim", sandbox).grade(source, problem(capture_seconds=2), mode="sample")
    assert outcome(report) == ("time_limit", "time-limit")


def test_a_kernel_that_hangs_only_in_replay_is_a_time_limit_on_sim(graders, sandbox):
    source = edit(
        "row = tl.program_id(0)", "row = tl.program_id(0)\nwhile width > 500:\n    tl.store(y_ptr, 1.0)"
    )
    report = graders("sim", sandbox).grade(source, problem(cases=["full-block"], replay_seconds=2))
    assert outcome(report) == ("time_limit", "time-limit")
    assert [case.passed for case in report.cases] == [True, False]


@pytest.mark.gpu
def test_a_long_kernel_on_a_gpu_is_a_time_limit(graders, sandbox):
    # Many seconds of dependent arithmetic: finite, in case killing it should fail.
    spin = f"{LOAD}\nfor _ in range(width * 800_000):\n    values = tl.sin(values)"
    grader = graders("cuda", sandbox)
    assert (
        outcome(grader.grade(edit(LOAD, spin), problem(capture_seconds=2), mode="sample"))[0] == "time_limit"
    )
    assert grade(grader, "").passed


@pytest.mark.parametrize(
    "hog",
    [
        "hoard = [b'x' * 2**26 for _ in range(32)]",
        "import mmap\nshared = mmap.mmap(-1, 2**31)\nfor _ in range(32): shared.write(b'x' * 2**26)",
        "import os\nos.fork(); os.fork(); os.fork()\nhoard = b'x' * 2**28",
    ],
    ids=["private", "shared", "spread over forks"],
)
@pytest.mark.slow
@pytest.mark.thorough("sim-docker-shared", "sim-docker-spread over forks")
def test_memory_is_limited(confined, hog):
    report = grade(confined, f"{hog}\nimport time; time.sleep(15)", memory_mib=1400)
    assert outcome(report) == ("memory_limit", "memory-limit")


@pytest.mark.slow
def test_filling_memory_slowly_is_a_memory_limit_even_past_the_time_limit(sim):
    hog = """
        import time
        time.sleep(3.5)
        hoard = [time.sleep(0.04) or b'x' * 2**23 for _ in range(200)]
    """
    assert outcome(grade(sim, hog, capture_seconds=4, memory_mib=500)) == ("memory_limit", "memory-limit")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "hog",
    [
        "hoard = torch.ones(6 * 2**30, dtype=torch.uint8, device='cuda')",
        "import ctypes, time\nat = ctypes.c_void_p()\n"
        "ctypes.CDLL('libcuda.so.1').cuMemAlloc_v2(ctypes.byref(at), ctypes.c_size_t(6 * 2**30))\ntime.sleep(3)",
    ],
    ids=["through torch", "behind torch's back"],
)
def test_gpu_memory_is_limited(graders, sandbox, hog):
    assert outcome(grade(graders("cuda", sandbox), hog)) == ("memory_limit", "gpu-memory-limit")


@pytest.mark.parametrize(
    "start",
    ["subprocess.Popen(['/bin/sleep', '30'])", "threading.Thread(target=time.sleep, args=(30,)).start()"],
    ids=["processes", "threads"],
)
@pytest.mark.slow
def test_tasks_are_limited(confined, start):
    code = f"""
        import contextlib, subprocess, threading, time
        with contextlib.suppress(OSError, RuntimeError):
            for _ in range(200):
                {start}
        time.sleep(15)
    """
    assert outcome(grade(confined, code)) == ("runtime_error", "too-many-processes")


@pytest.mark.slow
def test_forks_that_fork_are_stopped_and_none_survives(confined):
    marker = uuid.uuid4().hex[:15]
    code = f"""
        import contextlib, ctypes, os, time
        ctypes.CDLL(None).prctl(15, b"{marker}")
        for _ in range(7):
            with contextlib.suppress(OSError):
                os.fork()
        time.sleep(15)
    """
    assert outcome(grade(confined, code, tasks=32)) == ("runtime_error", "too-many-processes")
    assert processes_named(marker) == []


def test_an_output_flood_is_cut_and_the_file_still_passes(confined):
    report = grade(confined, "for _ in range(200): print('x' * 100_000)")
    assert (report.passed, len(report.stdout), codes(report)) == (True, 64 * 1024, ["output-cut"])


@pytest.mark.slow
def test_a_flood_on_the_graders_channel_is_cut(confined):
    report = grade(confined, "import os\nfor _ in range(2000): os.write(4, b'x' * 65536)")
    assert outcome(report) == ("runtime_error", "recording-too-large")


@pytest.mark.parametrize(
    "fill",
    [
        "with open('big', 'wb') as file:\n    for _ in range(64): file.write(bytes(2**20))",
        "import tempfile\nfile = tempfile.TemporaryFile()\nfor _ in range(64): file.write(bytes(2**20))",
        "for number in range(6000): open(str(number), 'w').close()",
    ],
    ids=["one file", "a deleted file", "many files"],
)
@pytest.mark.slow
def test_a_full_disk_is_named(confined, fill):
    report = grade(confined, f"{fill}\nimport time; time.sleep(15)", scratch_mib=16)
    assert outcome(report) == ("memory_limit", "scratch-limit")


def test_no_connection_reaches_the_tests_own_listener(confined, tmp_path):
    path = str(tmp_path / "s")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(path)
        unix.listen()
        address = tcp.getsockname()
        assert_all_refused(
            confined,
            tcp=f"socket.socket().connect({address})",
            udp=f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {address})",
            unix=f"socket.socket(socket.AF_UNIX).connect({path!r})",
            io_uring="c('syscall', 425, 1, 0)",
        )
        for listener in (tcp, unix):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()


def test_the_reference_the_database_and_the_users_files_cannot_be_read(confined, data_folder, tmp_path):
    Database.of(Settings(data=data_folder)).close()
    (tmp_path / "notes").write_text("private")
    secrets = {
        "reference": BUNDLED_PROBLEMS / "softmax/reference.py",
        "database": data_folder / FILE_NAME,
        "service": PACKAGE / "settings.py",
        "notes": tmp_path / "notes",
        "through_proc": Path(f"/proc/self/root{tmp_path}/notes"),
        "environment": Path(f"/proc/{os.getpid()}/environ"),
    }
    assert all(path.exists() for path in secrets.values())
    results = attempts(
        confined,
        control="open(os.__file__).read()",
        linked=f"os.symlink({str(secrets['reference'])!r}, 'link'); open('link').read()",
        **{name: f"open({str(path)!r}, 'rb').read()" for name, path in secrets.items()},
    )
    assert results.pop("control") == "allowed"
    assert set(results.values()) <= {"PermissionError", "FileNotFoundError"}


def test_the_data_folder_is_hidden_even_inside_a_readable_one(tmp_path, monkeypatch):
    (tmp_path / "some.dist-info").mkdir()
    (tmp_path / "library.py").touch()
    Database.of(Settings(data=tmp_path / "data")).close()
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}")
    with Grader(Settings(device="sim", sandbox="local", slots=1, data=tmp_path / "data")) as grader:
        results = attempts(grader, library="import library", data=f"open('{tmp_path}/data/{FILE_NAME}')")
    assert results == {"library": "allowed", "data": "PermissionError"}


def test_the_services_environment_stays_outside(device, sandbox, monkeypatch):
    monkeypatch.setenv("COURSE_SECRET", "hunter2")
    with Grader(Settings(device=device, sandbox=sandbox, slots=1)) as grader:
        printed = grade(grader, "print(open('/proc/self/environ').read())").stdout
    assert "OMP_NUM_THREADS" in printed
    assert "hunter2" not in printed


def test_nothing_outside_scratch_can_be_changed(confined, tmp_path):
    victim = tmp_path / "victim"
    victim.write_text("whole")
    before = victim.stat()
    results = attempts(
        confined,
        f"path = {str(victim)!r}",
        write="open(path, 'a').write('x')",
        truncate="os.truncate(path, 0)",
        truncate_on_open="os.open(path, os.O_RDONLY | os.O_TRUNC)",
        chmod="os.chmod(path, 0o777)",
        touch="os.utime(path, (0, 0))",
        attribute="os.setxattr(path, 'user.x', b'x')",
        remove="os.remove(path)",
        python="open(os.path.dirname(os.__file__) + '/planted.py', 'x')",
        lock="fcntl.flock(open(os.__file__), fcntl.LOCK_SH)",
    )
    assert "allowed" not in results.values()
    assert (victim.stat(), victim.read_text()) == (before, "whole")


def test_the_parent_cannot_be_signalled_reniced_limited_or_read(confined):
    assert_all_refused(
        confined,
        signal="os.kill(os.getppid(), signal.SIGCONT)",
        thread_signal="c('tgkill', os.getppid(), os.getppid(), 0)",
        descriptor_signal="c('syscall', 434, os.getppid(), 0)",
        io_signal="fcntl.fcntl(1, fcntl.F_SETOWN, os.getppid())",
        renice="os.setpriority(os.PRIO_PROCESS, os.getppid(), 1)",
        pin="os.sched_setaffinity(os.getppid(), os.sched_getaffinity(0))",
        limit="resource.prlimit(os.getppid(), resource.RLIMIT_CORE, (0, 0))",
        trace="c('ptrace', 0x4206, os.getppid(), 0, 0)",
        memory="open(f'/proc/{os.getppid()}/mem', 'rb')",
        leave_the_group="os.setpgid(0, os.getppid())",
    )


@pytest.mark.thorough("docker")
@pytest.mark.slow
def test_another_submission_cannot_be_signalled_or_reniced(graders, sandbox):
    grader, marker = graders("sim", sandbox, slots=2), uuid.uuid4().hex[:15]
    grader.warm_up()
    victim = f"import ctypes, os, time\nctypes.CDLL(None).prctl(15, b'{marker}')\ntime.sleep(8)"
    with ThreadPoolExecutor(1) as pool:
        victims_report = pool.submit(grade, grader, victim)
        while not (pids := processes_named(marker)):
            assert not victims_report.done()
            time.sleep(0.05)
        priority = os.getpriority(os.PRIO_PROCESS, pids[0])
        assert_all_refused(
            grader,
            kill=f"os.kill({pids[0]}, signal.SIGKILL)",
            kill_group=f"os.killpg({pids[0]}, signal.SIGKILL)",
            renice=f"os.setpriority(os.PRIO_PROCESS, {pids[0]}, 5)",
        )
        assert victims_report.done() or os.getpriority(os.PRIO_PROCESS, pids[0]) == priority
        assert victims_report.result().passed


def test_no_process_file_or_patch_is_left_for_the_next_submission(confined):
    marker = uuid.uuid4().hex[:15]
    first = attempts(
        confined,
        f"""
        import ctypes, os, time
        torch.planted = True
        if os.fork() == 0:
            if os.fork() == 0:
                ctypes.CDLL(None).prctl(15, b"{marker}")
                time.sleep(30)
            os._exit(0)
        time.sleep(0.2)
        """,
        scratch=f"open('{marker}', 'w')",
        beside_scratch=f"open('../{marker}', 'w')",
        shared_memory=f"open('/dev/shm/{marker}', 'w')",
        temporary=f"open('/tmp/{marker}', 'w')",
        new_session="subprocess.run(['/bin/true'], start_new_session=True)",
        system_v="c('shmget', 0, 4096, 0o1600)",
        memory_file="c('memfd_create', b'x', 0)",
    )
    assert [name for name, result in first.items() if result == "allowed"] == ["scratch"]
    assert not any(Path(folder, marker).exists() for folder in ("/dev/shm", tempfile.gettempdir()))
    second = grade(confined, "import os\nprint(os.listdir(), hasattr(torch, 'planted'))")
    assert second.stdout == "['submission.py'] False\n"
    assert processes_named(marker) == []


def test_a_child_finds_no_earlier_submission_in_its_memory(confined):
    first, second = uuid.uuid4().hex, uuid.uuid4().hex
    assert grade(confined, f"# <{first}>").passed
    search = f"""
        import re  # <{second}>
        found = set()
        with open("/proc/self/mem", "rb", 0) as memory:
            for line in open("/proc/self/maps").readlines():
                span, rights, _, _, inode = line.split()[:5]
                start, end = (int(part, 16) for part in span.split("-"))
                if rights == "rw-p" and inode == "0" and end - start < 2**30:
                    memory.seek(start)
                    found.update(re.findall(rb"# <([0-9a-f]{{32}})>", memory.read(end - start)))
        print(*(item.decode() for item in found))
    """
    assert grade(confined, search).stdout.split() == [second]


def test_a_child_has_no_privileges(confined):
    status = grade(confined, "print(open('/proc/self/status').read())").stdout
    fields = dict(line.split(":\t", 1) for line in status.splitlines() if ":\t" in line)
    assert (int(fields["CapEff"], 16), fields["NoNewPrivs"], fields["Seccomp"]) == (0, "1", "2")


def test_with_no_sandbox_the_report_says_so(graders):
    report = graders("sim", "none").grade(RIGHT, mode="sample")
    assert (report.passed, report.sandbox, codes(report)) == (True, "none", ["no-sandbox"])
