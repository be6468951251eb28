"""Submissions and problems, as small changes to right ones."""

import dataclasses
import textwrap

from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.folder import find_problem

RIGHT = (BUNDLED_PROBLEMS / "softmax/solutions/accepted/row_per_program.py").read_text()
RIGHT_ADD = (BUNDLED_PROBLEMS / "vector-add/solutions/accepted/block_per_program.py").read_text()
# Right at the example, and wrong only in the group `scaled`.
PARTLY_RIGHT_ADD = RIGHT_ADD.replace("a + alpha * b", "a + tl.where(alpha < 0, 1.0, alpha) * b")

LOAD = 'tl.load(x_ptr + row * x_row_stride + columns, mask=in_row, other=-float("inf"))'
RESULT = "powers / tl.sum(powers, axis=0)"
LAUNCH = "softmax_kernel[(M,)](x, y, x.stride(0), y.stride(0), N, BLOCK=triton.next_power_of_2(N))"
RETURN = "return torch.allclose(y, torch.softmax(x, dim=1))"


def edit(*changes, source=RIGHT):
    """Takes old and new texts in turn. New lines keep the indentation of a function's body."""
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in source, old
        source = source.replace(
            old, new if old.startswith(("@", "def ", "import ")) else new.replace("\n", "\n    ")
        )
    return source


def in_run(code, source=RIGHT):
    """A right submission whose run() does this first."""
    return edit("x = torch.randn", f"{textwrap.dedent(code).strip()}\nx = torch.randn", source=source)


def at_import(code, source=RIGHT):
    return f"{source}\n\n{textwrap.dedent(code)}"


def line_of(text, source):
    return source[: source.index(text)].count("\n") + 1


def problem(slug="softmax", cases=None, **limits):
    """A bundled problem, cut down to some of its cases or with other limits."""
    whole = find_problem(slug)
    changes = {
        "cases": [case for case in whole.spec.cases if cases is None or case.name in ("example", *cases)],
        "limits": whole.spec.limits.model_copy(update=limits),
    }
    return dataclasses.replace(whole, spec=whole.spec.model_copy(update=changes))


def captured_on_gpu(one):
    """The same problem, whose files a grader with a GPU runs there from the start."""
    return dataclasses.replace(one, spec=one.spec.model_copy(update={"requires_gpu": True}))


SMALL = problem(cases=("full-block", "one-past-a-block", "single"))


def codes(report, severity=None):
    """Without the one that depends on what else the machine is doing."""
    found = (finding.code for finding in report.findings if severity in (None, finding.severity))
    return [code for code in found if code != "timing-disturbed"]


def outcome(report):
    return report.verdict, next(iter(codes(report, "error")), None)
