"""Grades Triton kernels. The names in `__all__` are public; all else is private."""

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
