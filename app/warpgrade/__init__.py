"""Grades Triton kernels. The names in `__all__` are public; all else is private."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from warpgrade.errors import SandboxError, UsageError, WarpgradeError
    from warpgrade.grading.grader import Grader, grade_file
    from warpgrade.report import (
        CaseResult,
        Failure,
        Finding,
        KernelTiming,
        Performance,
        Profile,
        Report,
        Timing,
        Verdict,
    )
    from warpgrade.settings import Settings

__all__ = [
    "CaseResult",
    "Failure",
    "Finding",
    "Grader",
    "KernelTiming",
    "Performance",
    "Profile",
    "Report",
    "SandboxError",
    "Settings",
    "Timing",
    "UsageError",
    "Verdict",
    "WarpgradeError",
    "grade_file",
]

_HOMES = {
    **dict.fromkeys(__all__, "report"),
    **dict.fromkeys(("SandboxError", "UsageError", "WarpgradeError"), "errors"),
    **dict.fromkeys(("Grader", "grade_file"), "grading.grader"),
    "Settings": "settings",
}

if not TYPE_CHECKING:  # a type checker would take any name for granted

    def __getattr__(name):
        """On first use, since every command imports this package and most need no grader."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
