"""What runs in Gradescope's container. What it logs, only instructors see."""

import dataclasses
import json
import logging
import os
from collections.abc import Callable
from pathlib import Path

from warpgrade.errors import SandboxError
from warpgrade.gradescope import needs, results
from warpgrade.gradescope.config import CONFIG_FILE, Config
from warpgrade.gradescope.strangers import STRANGERS
from warpgrade.gradescope.submission import NoSubmission, choose_files
from warpgrade.grading.grader import Grader
from warpgrade.problems.folder import Problem
from warpgrade.problems.hidden import as_reported
from warpgrade.report import Report, Verdict
from warpgrade.settings import Settings

log = logging.getLogger(__name__)

# What a container that runs out of memory makes of a right file.
_STARVED = {"crashed", "kernel-crashed", "memory-limit", "time-limit"}


class Autograder:
    def __init__(self, root: Path, as_text: Callable[[Report], str]) -> None:
        self._root, self._as_text = root, as_text
        self._config = Config.model_validate_json((root / "source" / CONFIG_FILE).read_bytes())
        problem = Problem.from_folder(root / "source" / "problem" / self._config.slug)
        self._memory_gb = needs.memory_gb(problem.spec)
        self._problem = dataclasses.replace(problem, spec=needs.with_more_time(problem.spec))

    def run(self) -> bool:
        """Writes results.json, and returns whether that has a score."""
        self._write(results.unscored("It was stopped before it finished."))
        try:
            outcome = self._results()
        except SandboxError as error:
            log.error("%s", error)
            outcome = results.unscored("It found no safe way to run your file.")
        self._write(outcome)
        return "score" in outcome

    def check(self) -> bool:
        """Whether a solution that the problem calls right is accepted here."""
        files = self._problem.files
        if not (right := sorted(name for name in files if name.startswith("solutions/accepted/"))):
            log.warning("The problem has no accepted solution, so the autograder was not tried.")
            return True
        report = self._grade(files[right[0]].encode())
        print(f"{right[0]}: {report.verdict}, with the sandbox {report.sandbox}. {report.summary}")
        return report.passed

    def _results(self) -> results.Results:
        spec = self._problem.spec
        try:
            names, source = choose_files(self._root / "submission", spec)
        except NoSubmission as error:
            return results.refused(str(error))
        report = self._grade(source)
        if (has_gb := needs.container_memory_gb()) < self._memory_gb:
            shortage = f"The container has {has_gb:.1f} GB of memory, and needs {self._memory_gb:g} GB."
            log.warning("%s", shortage)
            if report.verdict is Verdict.GRADER_ERROR or _STARVED & {item.code for item in report.findings}:
                return results.unscored(shortage)
        if report.verdict is Verdict.GRADER_ERROR:
            return results.unscored("Your instructor can see the cause.")
        text = f"Graded {names}.\n\n{self._as_text(report)}"
        return results.scored(report, text, as_reported(spec), self._config)

    def _grade(self, source: bytes) -> Report:
        with self._grader() as grader:
            return grader.find_mistake(source, self._problem, grader.grade(source, self._problem))

    def _grader(self) -> Grader:
        settings = Settings(device="sim", sandbox="local", sim_gpu=self._config.sim_gpu)
        try:
            return Grader(settings, once=True)
        except SandboxError:
            if os.geteuid() != 0:
                raise
        log.warning("This host has no Landlock or seccomp, so the submission runs as a user with no rights.")
        self._close_folders()
        return Grader(settings, once=True, machine=STRANGERS)

    def _close_folders(self) -> None:
        """Leaves other users only the way through to Python's packages."""
        self._root.chmod(0o711)
        for path in self._root.iterdir():
            if path.name != "warpgrade":
                path.chmod(path.stat().st_mode & 0o700)

    def _write(self, outcome: results.Results) -> None:
        folder = self._root / "results"
        folder.mkdir(exist_ok=True)
        (draft := folder / "results.draft").write_text(json.dumps(outcome, indent=2, allow_nan=False))
        draft.replace(folder / "results.json")
