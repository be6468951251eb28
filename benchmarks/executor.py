"""One launch on the executor, with its bounds and race checks. Prints seconds and extra bytes, as JSON."""

import json
import statistics
import sys
import time
import tracemalloc

import torch

from submission import ROW_PER_PROGRAM
from warpgrade_sandbox.devices import calls
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.kernels.driver import CallCollector, install_driver
from warpgrade_sandbox.modules import SUBMISSION_FILE, compile_source, execute_module
from warpgrade_sandbox.protocol.cards import CARDS


def measure(rows, width=781):
    install_driver(CARDS["h100"], collector := CallCollector())
    kernel = execute_module(compile_source(ROW_PER_PROGRAM.fresh_source(), SUBMISSION_FILE)).softmax_kernel
    x, y = torch.randn(rows, width), torch.zeros(rows, width)
    kernel[(rows,)](x, y, width, width, width, BLOCK=1024)
    seconds = []
    for _ in range(9):
        start = time.perf_counter()
        SIMULATOR.run([calls.bind(collector.calls[0])])
        seconds.append(time.perf_counter() - start)
    assert torch.allclose(y, x.softmax(1))
    tracemalloc.start()  # NumPy reports its arrays to it
    SIMULATOR.run([calls.bind(collector.calls[0])])
    return {"seconds": statistics.median(seconds), "extra_bytes": tracemalloc.get_traced_memory()[1]}


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
