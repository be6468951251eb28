"""What the same file costs with stock Triton, each time in a new process with an empty cache."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from submission import ROW_PER_PROGRAM

_DO_BENCH = """
x = torch.randn(4096, 4096, device="cuda")
y = torch.empty_like(x)
for _ in range(2):  # the first call of do_bench also pays for loading torch's kernels
    ms = triton.testing.do_bench(lambda: softmax_kernel[(4096,)](x, y, 4096, 4096, 4096, BLOCK=4096))
print(1000 * ms)
"""
_ONE_INTERPRETED_LAUNCH = """
import time
x = torch.randn(1823, 781)
y = torch.empty_like(x)
start = time.perf_counter()
softmax_kernel[(1823,)](x, y, 781, 781, 781, BLOCK=1024)
print(time.perf_counter() - start)
assert torch.allclose(y, x.softmax(1))
"""


def _run(ending, interpreted):
    """(seconds, what it printed)"""
    source = ROW_PER_PROGRAM.fresh_source().replace('"cuda"', '"cpu"' if interpreted else '"cuda"')
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "file.py").write_text(f"{source}\n{ending}\n")
        environment = os.environ | {"TRITON_CACHE_DIR": folder, "TRITON_INTERPRET": str(int(interpreted))}
        start = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "file.py"], cwd=folder, env=environment, text=True)
        return time.perf_counter() - start, printed


def cold_run_seconds(interpreted, repeats=3):
    return statistics.median(_run("assert run()", interpreted)[0] for _ in range(repeats))


def do_bench_microseconds():
    return float(_run(_DO_BENCH, interpreted=False)[1])


def interpreted_launch_seconds():
    return float(_run(_ONE_INTERPRETED_LAUNCH, interpreted=True)[1])
