"""A grader that does what the file says, for tests of the queue. The service around it is the real one.

A file is JSON: {"verdict", "code", "seconds", "speed", "dies", "name"}, or a whole {"report"}. One with "loops" is slow
from the start, and runs while a file of that name is in the folder. One with "waits" does so without seeming slow.
One with "finds" is searched afterwards, for as long as `searching` is in the folder, and gains that code.
The folder in STAND_IN steers a running grader:
while `hold` is there no grade ends, while `broken-PID` is there that process fails, and `runs` lists what began.
As a program it takes `serve`, `api` or `worker`.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from warpgrade import CaseResult, Finding, KernelTiming, Report, Settings, Timing, UsageError, Verdict
from warpgrade.grading.running.run import MadeWay


class StandIn:
    def __init__(self, settings):
        self.settings, self.slots = settings, settings.slots or 2
        self._folder = Path(os.environ.get("STAND_IN", settings.data))
        gpu = SimpleNamespace(name="Stand-in GPU", uuid="GPU-0", answers=lambda: not self._is_broken())
        gpus = (gpu,) if settings.device == "cuda" else ()
        self.machine = SimpleNamespace(gpus=gpus, launcher=SimpleNamespace(name="stand-in"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def warm_up(self):
        pass

    def _is_broken(self):
        return (self._folder / f"broken-{os.getpid()}").exists()

    def grade(self, source, problem, mode):
        return self._report(problem, mode, 0, {})

    def grade_request(self, data, request, must_make_way):
        try:
            script = dict(json.loads(data))
        except (ValueError, TypeError):
            script = {"verdict": "invalid_submission"}
        with open(self._folder / "runs", "a") as runs:
            print(json.dumps({"name": script.get("name"), "pid": os.getpid()}), file=runs)
        while (self._folder / script.get("waits", "hold")).exists():
            time.sleep(0.01)
        while "loops" in script and (self._folder / script["loops"]).exists():
            if must_make_way():
                raise MadeWay
            time.sleep(0.05)
        time.sleep(script.get("seconds", 0))
        if script.get("dies"):
            os.kill(os.getpid(), signal.SIGKILL)
        report = self._report(request.problem, request.mode, request.seed, script)
        for case in report.cases if request.on_case else ():
            request.on_case(case)
        return report

    def search(self, data, problem, report, on_tick):
        with open(self._folder / "runs", "a") as runs:
            print(json.dumps({"name": "a search", "pid": os.getpid()}), file=runs)
        while (self._folder / "searching").exists():
            on_tick()
            time.sleep(0.02)
        found = Finding(code=json.loads(data)["finds"], severity="error", message="Here.", line=1)
        changes = {"search": "done", "summary": "Line 1: Here.", "findings": [found, *report.findings]}
        return report.model_copy(update=changes)

    def debug(self, *_):
        raise UsageError("The stand-in has no debugger.")

    def _report(self, problem, mode, seed, script):
        if "report" in script:
            return Report.model_validate(script["report"])
        verdict = Verdict(script.get("verdict", "accepted"))
        if self._is_broken():
            verdict = Verdict.RUNTIME_ERROR if self.machine.gpus else Verdict.GRADER_ERROR
        is_right, example = verdict is Verdict.ACCEPTED, problem.spec.cases[0]
        times = {"submission": 10, "reference": 10 * script["speed"]} if "speed" in script else {}
        return Report(
            problem=problem.slug,
            problem_version=problem.version,
            mode=mode,
            verdict=verdict,
            summary=f"The stand-in says {verdict}.",
            run_result="True",
            cases=[CaseResult(name=example.name, group=example.group, shape={"N": 1}, passed=is_right)],
            findings=[]
            if is_right
            else [Finding(code=script.get("code", "stand-in"), severity="error", message="No.")],
            timing=Timing(
                device="Stand-in GPU",
                simulated=not times,
                wall_ms=0,
                kernels=[
                    KernelTiming(shape={"N": 1}, name=name, us=us, gbps=1) for name, us in times.items()
                ],
                disturbed=script.get("disturbed", False),
            ),
            search="pending" if "finds" in script else None,
            seed=seed,
            sandbox="stand-in",
            versions={},
        )


if __name__ == "__main__":
    from warpgrade.cli.serve import run_server, run_worker

    if sys.argv[1] == "worker":
        run_worker(Settings(), StandIn)
    else:
        run_server(Settings(), with_worker=sys.argv[1] == "serve", make_grader=StandIn)
