"""A real `warpgrade serve`, set up by the WARPGRADE_* variables, and a client on loopback."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from submission import ROW_PER_PROGRAM


class Server:
    def __init__(self, client, pid, description):
        self._client, self._pid, self.description = client, pid, description

    def grade(self, mode, solution=ROW_PER_PROGRAM, wrong_source=None):
        """The report, with the client's own time from POST to report as `seconds`."""
        start = time.perf_counter()
        response = self._client.post(
            f"/api/v1/problems/{solution.problem}/submissions",
            params={"mode": mode, "wait": 300},
            files={"file": ("file.py", wrong_source or solution.fresh_source())},
        )
        seconds = time.perf_counter() - start
        report = response.raise_for_status().json()["report"]
        assert report["passed"] == (wrong_source is None), f"{solution}: {report['summary']}"
        return report | {"seconds": seconds, "ended": time.monotonic()}

    def resident_mb(self):
        return (
            int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self._pid}/status").read_text())[1]) * 1024 / 1e6
        )


@contextlib.contextmanager
def serving(**variables):
    with tempfile.TemporaryDirectory() as data:
        command = [
            sys.executable,
            "-m",
            "warpgrade",
            "serve",
            "--data",
            data,
            "--host",
            "127.0.0.1",
            "--port",
            "0",
        ]
        unbraked = os.environ | {
            "WARPGRADE_SUBMISSIONS_PER_MINUTE": "100000",
            "WARPGRADE_LOG_LEVEL": "warning",
            **variables,
        }
        with subprocess.Popen(command, env=unbraked, stdout=subprocess.PIPE, text=True) as process:
            try:
                printed = ""
                while not (listening := re.search(r"Listening on (\S+) \((.*), data in", printed)):
                    printed += (line := process.stdout.readline())
                    if not line:
                        sys.exit("The service did not start.")
                headers = {"Authorization": "Bearer " + re.search(r"wg_\S+", printed)[0]}
                with httpx.Client(
                    base_url=listening[1], headers=headers, timeout=310, trust_env=False
                ) as client:
                    yield Server(client, process.pid, listening[2])
            finally:
                process.terminate()
