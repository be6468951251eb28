"""The files that the benchmarks send: one kernel, under new names each time so that no cache can help."""

import uuid

from warpgrade.paths import BUNDLED_PROBLEMS

_SOURCE = (BUNDLED_PROBLEMS / "softmax/solutions/accepted/row_per_program.py").read_text()


def fresh_source():
    tag = uuid.uuid4().hex[:8]
    return f"# {tag}\n" + _SOURCE.replace("values", f"values_{tag}").replace("x_ptr", f"x_{tag}")
