"""Measures the figures in docs/performance.md. The WARPGRADE_* variables choose the device and sandbox."""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import baselines
from server import serving
from submission import ROW_PER_PROGRAM, Solution, solutions_of
from warpgrade.isolation.launcher import ENVIRONMENT
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.folder import bundled_slugs


def large_case_us(report):
    timings = report["timing"]["kernels"]
    return next(k["us"] for k in timings if k["name"] == "submission" and k["shape"]["M"] == 4096)


def median_seconds(reports):
    return statistics.median(report["seconds"] for report in reports)


def stages_of(reports):
    stages = [
        report["timing"]["stages_ms"]
        | {"queue_http_and_store": 1000 * report["seconds"] - report["timing"]["wall_ms"]}
        for report in reports
    ]
    return ", ".join(f"{name} {statistics.median(s.get(name, 0) for s in stages):.0f}" for name in stages[0])


def describe(reports):
    worst = max(report["seconds"] for report in reports)
    return f"median {median_seconds(reports):.3f} s, worst {worst:.3f} s of {len(reports)}\n    ms: {stages_of(reports)}"


def one_at_a_time(server, options, count, mode="full", solution=ROW_PER_PROGRAM):
    # The pause lets the slot refill, as on a service with room to spare.
    return [time.sleep(options.pause) or server.grade(mode, solution) for _ in range(count)]


def latency(server, options):
    grades = {mode: one_at_a_time(server, options, options.grades, mode) for mode in ("full", "sample")}
    timing = grades["full"][0]["timing"]
    time.sleep(options.pause)
    cold = baselines.cold_run_seconds(interpreted=timing["simulated"])
    name = "TRITON_INTERPRET=1 python file.py" if timing["simulated"] else "python file.py"
    print(f"  {timing['device']}, {grades['full'][0]['versions']}\n  baseline, `{name}`: {cold:.2f} s")
    for mode, reports in grades.items():
        ratio = median_seconds(reports) / cold
        print(f"  {mode}: {ratio:.3f} of the baseline ({1 / ratio:.1f}× faster), {describe(reports)}")
    if not timing["simulated"]:
        ours, theirs = (
            statistics.median(map(large_case_us, grades["full"])),
            baselines.do_bench_microseconds(),
        )
        print(f"  kernel at 4096×4096: {ours:.2f} µs; do_bench {theirs:.2f} µs ({ours / theirs - 1:+.1%})")


def problems(server, options):
    """Each right solution of each problem. A problem's first grade is given apart."""
    for problem in options.problems:
        solutions = solutions_of(problem)
        (first,) = one_at_a_time(server, options, 1, solution=solutions[0])
        for solution in solutions:
            reports = one_at_a_time(server, options, options.grades_of_each, solution=solution)
            seconds = median_seconds(reports)
            at_first = f" (first {first['seconds']:.2f} s, {first['seconds'] / seconds:.1f}×)"
            print(
                f"  {solution}: {seconds:.2f} s{at_first * (solution is solutions[0])}; {stages_of(reports)}"
            )


def under_load(server, options, solutions):
    """Each client sends the next of these as soon as it has its report."""
    start, turns = time.monotonic(), itertools.cycle(solutions)

    def client(_):
        reports = []
        while time.monotonic() < start + options.seconds:
            reports.append(server.grade("full", next(turns)))
        return reports

    with ThreadPoolExecutor(options.clients) as clients:
        batches = list(clients.map(client, range(options.clients)))
    reports = sorted(itertools.chain(*batches), key=lambda report: report["ended"])
    rate = 60 * len(reports) / (reports[-1]["ended"] - start)
    disturbed = sum(report["timing"]["disturbed"] for report in reports)
    print(
        f"  {rate:.0f} full grades a minute from {options.clients} clients for {options.seconds} s, "
        f"{disturbed} marked as disturbed: {describe(reports)}"
    )
    return reports


def mixed(server, options):
    solutions = [solution for problem in options.problems for solution in solutions_of(problem)]
    random.Random(0).shuffle(solutions)
    under_load(server, options, solutions)


def load(server, options):
    reports = under_load(server, options, [ROW_PER_PROGRAM])
    if not reports[0]["timing"]["simulated"]:
        times = list(map(large_case_us, reports))
        runs = [times[first : first + 20] for first in range(0, max(1, len(times) - 19), 20)]
        ranges = [(max(run) - min(run)) / statistics.median(run) for run in runs]
        deviation = statistics.stdev(times) / statistics.mean(times)
        print(
            f"  kernel at 4096×4096: median {statistics.median(times):.2f} µs, standard deviation {deviation:.2%}; "
            f"(max − min) ÷ median over 20 grades in a row: median {statistics.median(ranges):.2%}, "
            f"worst {max(ranges):.2%} of {len(runs)} runs"
        )


def cached(server, options):
    """A second try of the same kernel, once the cache has its binaries."""
    for solution in (ROW_PER_PROGRAM, Solution("attention", "one_pass")):
        server.grade("full", solution)
        time.sleep(options.fill_seconds)
        print(f"  {solution}: {describe(one_at_a_time(server, options, options.grades, solution=solution))}")


def diagnosis(server, options):
    def milliseconds(source):
        time.sleep(options.pause)
        return server.grade("full", wrong_source=source)["timing"]["stages_ms"].get("diagnosis", 0)

    solutions = BUNDLED_PROBLEMS / "softmax/solutions"
    wrong = [
        path.read_text()
        for verdict in ("wrong_answer", "out_of_bounds")
        for path in solutions.glob(f"{verdict}/*")
    ]
    # The dearest kinds: one that no known mistake matches, and one that is wrong only at a large case.
    wrong += [
        ROW_PER_PROGRAM.fresh_source().replace("powers /", f"{change} * powers /")
        for change in ("1.5", "tl.where(row > 999, 2, 1)")
    ]
    times = list(map(milliseconds, wrong))
    print(
        f"  a right file: {milliseconds(None)} ms; "
        f"{len(times)} wrong ones: median {statistics.median(times)} ms, worst {max(times)} ms"
    )


def memory(server, options):
    step = max(1, options.memory_grades // 5)
    with ThreadPoolExecutor(options.clients) as clients:
        for done in range(step, options.memory_grades + 1, step):
            list(
                clients.map(server.grade, ["full", *["sample"] * 9] * (step // 10) + ["sample"] * (step % 10))
            )
            print(f"  the service after {done} grades: {server.resident_mb():.1f} MB")


def executor(options):
    def measure(rows):
        command = [sys.executable, Path(__file__).with_name("executor.py"), str(rows)]
        return json.loads(subprocess.check_output(command, env=os.environ | ENVIRONMENT))  # as in a slot

    small, large, interpreted = measure(1823), measure(18_230), baselines.interpreted_launch_seconds()
    print(
        f"  1823×781: {1000 * small['seconds']:.1f} ms; TRITON_INTERPRET {1000 * interpreted:.0f} ms "
        f"({interpreted / small['seconds']:.0f}× faster)\n"
        f"  ten times the rows: {large['seconds'] / small['seconds']:.1f}× the time, "
        f"{large['extra_bytes'] / 1e6:.0f} MB extra (from {small['extra_bytes'] / 1e6:.0f} MB)"
    )


def main():
    over_http = {part.__name__: part for part in (latency, problems, diagnosis, load, mixed, memory)}
    everything = [*over_http, "cached", "executor"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--grades", type=int, default=15, help="for each latency figure")
    parser.add_argument("--problems", nargs="+", choices=bundled_slugs(), default=bundled_slugs())
    parser.add_argument("--grades-of-each", type=int, default=3, help="solution of those problems")
    parser.add_argument(
        "--pause", type=float, default=1.5, help="seconds before each grade that is sent alone"
    )
    parser.add_argument("--seconds", type=int, default=120, help="of each load")
    parser.add_argument("--fill-seconds", type=float, default=5, help="for the cache of binaries")
    parser.add_argument("--clients", type=int, default=10)
    parser.add_argument("--memory-grades", type=int, default=1000)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if parts := [name for name in over_http if name in options.only]:
        with serving(WARPGRADE_BINARY_CACHE_MIB="0") as server:  # as for kernels never seen before
            print(f"{server.description}; {len(os.sched_getaffinity(0))} cores")
            for name in parts:
                print(name)
                over_http[name](server, options)
    if "cached" in options.only:
        with serving() as server:
            print("cached")
            cached(server, options)
    if "executor" in options.only:
        print("executor")
        executor(options)


if __name__ == "__main__":
    main()
