"""`warpgrade grade --watch`: one grader with warm sandboxes, and a grade for each save."""

import contextlib
import sys
import time
from pathlib import Path

from warpgrade.cli.options import announce_search
from warpgrade.cli.output import say
from warpgrade.cli.render import print_report
from warpgrade.errors import UsageError
from warpgrade.grading.grader import Grader
from warpgrade.grading.reading.packing import read_paths
from warpgrade.grading.running.run import MadeWay
from warpgrade.problems.folder import Problem
from warpgrade.report import GradeMode, Report
from warpgrade.settings import Settings

_LOOK_SECONDS = 0.05


class Saves:
    def __init__(self, paths: list[Path]) -> None:
        self._paths, self.latest = paths, read_paths(paths)

    def _read(self) -> bytes:
        with contextlib.suppress(UsageError):  # many editors save by removing the file first
            return read_paths(self._paths) or self.latest
        return self.latest

    def make_way(self) -> None:
        if self._read() != self.latest:
            raise MadeWay

    def wait(self) -> None:
        """Until two looks agree on something new, so that half a save is not graded."""
        before, now = self.latest, self._read()
        while now == self.latest or now != before:
            time.sleep(_LOOK_SECONDS)
            before, now = now, self._read()
        self.latest = now


def grade_each_save(
    paths: list[Path],
    problem: Problem,
    settings: Settings,
    *,
    mode: GradeMode,
    seed: int | None,
    search: bool,
    as_json: bool,
) -> None:
    """Ends at Ctrl-C."""
    saves = Saves(paths)
    with contextlib.suppress(KeyboardInterrupt), Grader(settings.model_copy(update={"slots": 1})) as grader:
        while True:
            report = grader.grade(saves.latest, problem, mode=mode, seed=seed)
            if search and report.search:
                announce_search(report.verdict)
                with contextlib.suppress(MadeWay):
                    report = grader.search(saves.latest, problem, report, saves.make_way)
            _show(report, as_json)
            say("Waiting for the next save. Ctrl-C ends this.\n", aside=True)
            saves.wait()


def _show(report: Report, as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.write(report.model_dump_json().encode() + b"\n")
    else:
        print_report(report)
    sys.stdout.flush()
