"""What is said of a script. It goes to standard error, as a compiler's messages do, so that editors find the line."""

import linecache
import os
import runpy
import sys
import traceback
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.any_file import TRITONS_FOLDER, KernelFiles
from warpgrade_sandbox.modules import SUBMISSION_FILE
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.cards import Card

Place = tuple[str, int]

_OURS = (str(Path(__file__).parents[1]) + os.sep, runpy.run_path.__code__.co_filename)
_NOT_THE_USERS = (*_OURS, TRITONS_FOLDER, os.path.dirname(torch.__file__) + os.sep, traceback.__file__, "<")
_NOTES = {
    "benchmark-skipped": "Times are not a GPU's here. do_bench calls its function once, and perf_report is skipped.",
    "interpreter-ignored": "torch.compile was left out, so the kernels that it would write are not checked.",
    "device-mapped": "The device 'xpu' was taken to mean the virtual GPU.",
}
_LACKS = ("forbidden-operation", "unsupported-call")
_OUR_LACK = "This is a limit of the virtual GPU. The script may work on a real one."


def _counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _users_place(innermost_first: Iterable[tuple[FrameType, int]]) -> Place | None:
    places = ((frame.f_code.co_filename, line) for frame, line in innermost_first)
    return next((place for place in places if not place[0].startswith(_NOT_THE_USERS)), None)


class Messages:
    def __init__(self, files: KernelFiles) -> None:
        self._files, self._folder = files, os.getcwd() + os.sep
        self._stream = sys.stderr  # the script may put another in its place
        self._told: set[tuple[str, Place | None]] = set()
        self.faults = 0

    def write(self, text: str) -> None:
        if sys.__stdout__ and not sys.__stdout__.closed:
            sys.__stdout__.flush()  # so that the two keep their order in one file
        print(text, file=self._stream, flush=True)

    def note(self, code: str, message: str) -> None:
        if (code, None) not in self._told:
            self._told.add((code, None))
            self.write(f"warpgrade: note: {_NOTES.get(code, message)}")

    def warning(self, remark: Remark, about: str) -> None:
        self._tell("warning", remark, about, _users_place(traceback.walk_stack(None)))

    def fault(self, fault: Fault, about: str = "") -> None:
        self.faults += self._tell("error", fault.remark, about, _users_place(traceback.walk_stack(None)))

    def uncaught_fault(self, fault: Fault) -> None:
        caller = _users_place(reversed(list(traceback.walk_tb(fault.__traceback__))))
        about = f"with the config {fault.config}" if fault.config else ""
        self.faults += self._tell("error", fault.remark, about, caller)

    def _tell(self, severity: str, remark: Remark, about: str, caller: Place | None) -> bool:
        """Once for each line. Returns whether it was news."""
        in_a_kernel = self._files.place_of(remark.line)
        if (remark.code, place := in_a_kernel or caller) in self._told:
            return False
        self._told.add((remark.code, place))
        launched = f"launched at {self._text(caller)}" if in_a_kernel and caller else ""
        details = (
            linecache.getline(*place).strip() if place else "",
            ", ".join(filter(None, (about, launched))),
            _OUR_LACK if remark.code in _LACKS else "",
        )
        headline = (
            f"{self._text(place) if place else 'warpgrade'}: {severity}: {remark.message} [{remark.code}]"
        )
        self.write("\n    ".join(filter(None, (headline, *details))))
        return True

    def _text(self, place: Place) -> str:
        return f"{place[0].removeprefix(self._folder)}:{place[1]}"

    def exception(self, error: BaseException, is_our_lack: bool) -> None:
        """As Python prints it, without our own frames."""
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(_OURS)]
        self.write("".join(shown.format()).rstrip())
        if is_our_lack:
            self.write(f"warpgrade: note: {_OUR_LACK}")

    def place_tritons_warnings(self) -> None:
        show = warnings.showwarning

        def show_at_its_line(message: Any, category: Any, filename: str, lineno: int, *more: Any) -> None:
            place = self._files.place_of(lineno) if filename == SUBMISSION_FILE else None
            show(message, category, *(place or (filename, lineno)), *more)

        warnings.showwarning = show_at_its_line  # type: ignore[assignment]

    def sum_up(self, launches: int, kernels: int, card: Card, ended_well: bool) -> None:
        if not launches and not self.faults:
            self.write("warpgrade: No kernel was launched, so nothing was checked.")
            return
        found = _counted(self.faults, "fault") if self.faults else "No fault"
        work = f"{_counted(launches, 'launch', 'launches')} of {_counted(kernels, 'kernel')}"
        ending = "." if ended_well or self.faults else ", but the script failed."
        self.write(f"warpgrade: {found}{f' in {work}' if launches else ''} on a virtual {card.name}{ending}")
