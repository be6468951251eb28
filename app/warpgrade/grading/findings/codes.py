"""Every code that a finding can have, beside those of a problem's own rules. Codes are never removed."""

from typing import NamedTuple

from warpgrade.grading.findings.explanations import explain
from warpgrade.report import Finding, Verdict
from warpgrade_sandbox.protocol.base import Remark, Severity


class Meaning(NamedTuple):
    verdict: Verdict | None  # None for a note
    hint: str | None = None
    is_warning: bool = False


_RETYPE = "Word processors, PDFs and chat tools put these in. Retype the line in a code editor."

CODES: dict[str, Meaning] = {
    "empty-file": Meaning(Verdict.INVALID_SUBMISSION, "Save the file in your editor, and send it again."),
    "file-too-large": Meaning(Verdict.INVALID_SUBMISSION),
    "not-text": Meaning(Verdict.INVALID_SUBMISSION, "Send the Python file itself, or a Jupyter notebook."),
    "bad-notebook": Meaning(
        Verdict.INVALID_SUBMISSION, "Save the notebook again, or export it as a .py file."
    ),
    "bad-files": Meaning(Verdict.INVALID_SUBMISSION),
    "missing-entry": Meaning(Verdict.INVALID_SUBMISSION, "Add these lines at the end of the file."),
    "missing-kernel": Meaning(Verdict.INVALID_SUBMISSION, "The problem's starter shows what to write."),
    "bad-signature": Meaning(Verdict.INVALID_SUBMISSION, "The problem's starter shows what to write."),
    "syntax-error": Meaning(Verdict.COMPILE_ERROR),
    "markdown-fence": Meaning(Verdict.COMPILE_ERROR, "Keep only the code between the fences."),
    "typographic-character": Meaning(Verdict.COMPILE_ERROR, _RETYPE),
    "invisible-character": Meaning(Verdict.COMPILE_ERROR, _RETYPE),
    "notebook-command": Meaning(Verdict.COMPILE_ERROR, "Delete the line, or send the notebook itself."),
    "kernel-compile-error": Meaning(Verdict.COMPILE_ERROR),
    "out-of-resources": Meaning(Verdict.COMPILE_ERROR, "Use a smaller block, fewer stages or fewer warps."),
    "exception": Meaning(Verdict.RUNTIME_ERROR),
    "exited-early": Meaning(Verdict.RUNTIME_ERROR, "Return the result; do not end the process."),
    "crashed": Meaning(Verdict.RUNTIME_ERROR),
    "tensor-not-on-gpu": Meaning(Verdict.RUNTIME_ERROR, 'Create it with device="cuda".'),
    "foreign-device": Meaning(
        Verdict.RUNTIME_ERROR, 'Write device="cuda": it works here with or without a GPU.'
    ),
    "launch-arguments": Meaning(Verdict.RUNTIME_ERROR),
    "misaligned-access": Meaning(Verdict.RUNTIME_ERROR),
    "false-promise": Meaning(
        Verdict.RUNTIME_ERROR,
        "The compiler trusts such a hint without checking it. Remove it, or make it true.",
    ),
    "unsupported-call": Meaning(
        Verdict.RUNTIME_ERROR, "Remove the call, or put it under `if __name__ == '__main__':`."
    ),
    "device-assert": Meaning(Verdict.RUNTIME_ERROR),
    "kernel-crashed": Meaning(Verdict.RUNTIME_ERROR),
    "malformed-recording": Meaning(
        Verdict.RUNTIME_ERROR, "Write only to standard output, and leave the grader alone."
    ),
    "recording-too-large": Meaning(
        Verdict.RUNTIME_ERROR, "Launch fewer kernels, with more programs in each."
    ),
    "too-many-processes": Meaning(Verdict.RUNTIME_ERROR),
    "time-limit": Meaning(
        Verdict.TIME_LIMIT,
        "Look for a loop that never ends, or for a tile so large that it takes that long to compile.",
    ),
    "deadlock": Meaning(
        Verdict.TIME_LIMIT, "Check that every lock is released, and every flag is raised, on every path."
    ),
    "memory-limit": Meaning(Verdict.MEMORY_LIMIT),
    "gpu-memory-limit": Meaning(Verdict.MEMORY_LIMIT),
    "scratch-limit": Meaning(Verdict.MEMORY_LIMIT),
    "kernel-not-launched": Meaning(Verdict.RULE_VIOLATION, "The kernel must compute the result."),
    "kernel-unused": Meaning(
        Verdict.RULE_VIOLATION, "Other kernels may help it, or serve some of the shapes."
    ),
    "torch-step": Meaning(Verdict.RULE_VIOLATION),
    "forbidden-operation": Meaning(Verdict.RULE_VIOLATION),
    "out-of-bounds": Meaning(
        Verdict.OUT_OF_BOUNDS,
        "Work out this access's offsets for that program, and compare them with the tensor's shape and strides.",
    ),
    "no-launch": Meaning(Verdict.WRONG_ANSWER, "A kernel must compute the result at every shape."),
    "no-input": Meaning(
        Verdict.WRONG_ANSWER, "The grader puts its own values in the tensor that the kernel reads."
    ),
    "kernel-empty": Meaning(
        Verdict.WRONG_ANSWER, "Read the input with tl.load, compute the result from it, and store that."
    ),
    "no-output": Meaning(Verdict.WRONG_ANSWER, "The result must come from what a kernel stores."),
    "race": Meaning(
        Verdict.WRONG_ANSWER, "Programs run in no fixed order. Give each its own memory, or use atomics."
    ),
    "autotune-trials": Meaning(
        Verdict.WRONG_ANSWER,
        "In @triton.autotune, name that argument in reset_to_zero=[...] if it starts at zero, or else in restore_value=[...].",
    ),
    "value-from-data": Meaning(
        Verdict.WRONG_ANSWER, "Compute in a kernel whatever depends on the input's values."
    ),
    "unwritten-output": Meaning(
        Verdict.WRONG_ANSWER, "Check that the grid and the block cover the whole output."
    ),
    "non-finite-output": Meaning(Verdict.WRONG_ANSWER),
    "grid-too-small": Meaning(
        Verdict.WRONG_ANSWER, "Round the grid up, with triton.cdiv, and mask what is past the end."
    ),
    "block-too-small": Meaning(
        Verdict.WRONG_ANSWER, "Size the block from the row, with triton.next_power_of_2, or loop over it."
    ),
    "wrong-stride": Meaning(
        Verdict.WRONG_ANSWER,
        "Pass each tensor's .stride() to the kernel, and multiply each index by its own.",
    ),
    "missing-mask": Meaning(Verdict.WRONG_ANSWER, "Pass mask=offsets < length."),
    "load-without-other": Meaning(Verdict.WRONG_ANSWER),
    "half-precision": Meaning(
        Verdict.WRONG_ANSWER, "Keep the values in float32, from the load to the store."
    ),
    "cancellation": Meaning(
        Verdict.WRONG_ANSWER,
        "Subtract early, while the values are exact, and before anything is squared or summed.",
    ),
    "tf32-dot": Meaning(Verdict.WRONG_ANSWER, 'Give tl.dot input_precision="tf32x3", or "ieee".'),
    "output-is-input": Meaning(
        Verdict.WRONG_ANSWER, "Only what the kernel computes counts, not what torch computed before it."
    ),
    "larger-input": Meaning(
        Verdict.WRONG_ANSWER,
        "Make the input in the shape that you are given.",
    ),
    "unset-memory": Meaning(
        Verdict.WRONG_ANSWER, "Start a buffer that the kernel adds to with torch.zeros, not torch.empty."
    ),
    # Found after the grade, which keeps its verdict.
    "faulty-line": Meaning(
        Verdict.WRONG_ANSWER,
        "Work this line out by hand for the smallest failing case, and compare in the debugger.",
    ),
    "faulty-host-line": Meaning(
        Verdict.WRONG_ANSWER,
        "Print what this line gives at the smallest failing case, and compare it with what is needed.",
    ),
    "first-non-finite": Meaning(None, is_warning=True),
    "recorded-number": Meaning(
        None, "Compute in the kernel whatever depends on the input's values.", is_warning=True
    ),
    "input-changed": Meaning(
        None,
        "Whatever reads it afterwards, such as run()'s own comparison, sees other values.",
        is_warning=True,
    ),
    "tensor-not-kept": Meaning(
        None, "Make it with torch, inside the function that the grader calls.", is_warning=True
    ),
    "weight-not-found": Meaning(
        None,
        "Keep the parameters of the problem's module, under their names or in their order and shapes.",
        is_warning=True,
    ),
    "faulty-demo": Meaning(
        None, "The result does not depend on this launch, but mend it all the same.", is_warning=True
    ),
    # An error where the problem requires later calls to be right.
    "wrong-after-earlier-call": Meaning(
        Verdict.WRONG_ANSWER,
        "Look for something that the file keeps between calls: a block size, a compiled kernel, a buffer, or the "
        "autotuner's choice. Key it by all that it depends on.",
    ),
    "file-left-out": Meaning(None, is_warning=True),
    "starter-unchanged": Meaning(None, "Its comments say what is left for you to write.", is_warning=True),
    "torch-copy": Meaning(
        None, "A kernel that takes strides and masks, and converts types itself, seldom needs a copy."
    ),
    "torch-time": Meaning(None),
    "kernel-only-copies": Meaning(None, "Move some of the arithmetic into a kernel.", is_warning=True),
    "missing-barrier": Meaning(
        None, "Put tl.debug_barrier() between the store and the load.", is_warning=True
    ),
    "kernel-altered": Meaning(None, "Its time earns no points for speed.", is_warning=True),
    "mostly-padding": Meaning(None, "Size the block from the data, with triton.next_power_of_2."),
    "wrong-result": Meaning(Verdict.WRONG_ANSWER),
    "check-failed": Meaning(Verdict.WRONG_ANSWER),
    "wrong-values": Meaning(Verdict.WRONG_ANSWER),
    "result-not-true": Meaning(Verdict.WRONG_ANSWER),
    # Its report may have another verdict: that of the hidden case.
    "hidden-case": Meaning(
        Verdict.WRONG_ANSWER,
        "Read what the statement allows of sizes, strides and values, and try the extremes.",
    ),
    "grader-error": Meaning(
        Verdict.GRADER_ERROR, "This is no fault of your file, and costs no attempt. Try again."
    ),
    "grader-busy": Meaning(
        Verdict.GRADER_ERROR, "This is no fault of your file, and costs no attempt. Try again later."
    ),
    "problem-broken": Meaning(
        Verdict.GRADER_ERROR, "This is no fault of your file, and costs no attempt. Tell your instructor."
    ),
    "uncoalesced": Meaning(
        None,
        "Memory moves in whole sectors. Let neighbouring lanes have neighbouring addresses. Where a load and a "
        "store run along different axes, use a tile that is 16 or more wide along both.",
    ),
    "small-blocks": Meaning(
        None, "Starting a program costs more than that. Give each a larger block, or several rows."
    ),
    "small-tiles": Meaning(None, "For large inputs, use tiles of 64×64 or more, with 4 or 8 warps."),
    "not-pipelined": Meaning(
        None, "In a `for` loop with num_stages=3, the next tiles load while these are multiplied."
    ),
    "no-tensor-cores": Meaning(
        None, "Give tl.dot both tiles in 16 bits, with no input_precision. It still adds up in float32."
    ),
    "spills": Meaning(None, "Raise num_warps to 8 or 16. If it is there already, use smaller tiles."),
    "idle-multiprocessors": Meaning(
        None, "Split the work among more programs: smaller tiles, or several programs for each row."
    ),
    "benchmark-skipped": Meaning(None),
    "plot-skipped": Meaning(None),
    "interpreter-ignored": Meaning(None),
    "device-mapped": Meaning(None),
    "notebook": Meaning(None),
    "breakpoint": Meaning(
        None,
        "Open the debugger from this result, or run `warpgrade debug FILE`. In a kernel, it starts at this line.",
    ),
    "case-skipped": Meaning(None),
    "output-cut": Meaning(None),
    "timing-disturbed": Meaning(None),
    "no-sandbox": Meaning(None),
}

BARE_LINES = ("faulty-line", "faulty-host-line")

# What capture may claim. It can fail its own file, but never blame the grader.
CAPTURE_FAILURES = frozenset(
    code for code, meaning in CODES.items() if meaning.verdict not in (None, Verdict.GRADER_ERROR)
)
CAPTURE_CAVEATS = frozenset(
    {
        "value-from-data",
        "recorded-number",
        "tensor-not-kept",
        "weight-not-found",
        "out-of-bounds",
        "false-promise",
    }
)
CAPTURE_NOTES = frozenset(
    {"faulty-demo", "benchmark-skipped", "plot-skipped", "interpreter-ignored", "device-mapped"}
)


def finding(code: str, message: str, line: int | None = None, fix: str | None = None) -> Finding:
    verdict, hint, is_warning = CODES[code]
    severity: Severity = "error" if verdict else "warning" if is_warning else "note"
    return Finding(
        code=code, severity=severity, line=line, message=message, hint=explain(code, message) or hint, fix=fix
    )


def from_remark(remark: Remark) -> Finding:
    return finding(remark.code, remark.message, remark.line, remark.fix)


class Rejected(Exception):
    """The file gets its verdict without being run."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.finding = finding(code, message)
