"""Measures the debugger's figures in docs/performance.md: the real service and worker, and Chromium."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from support import browser
from support.debugging import ATTENTION
from support.homework import staffed_course
from warpgrade import Grader

# From the key to the end of the frame that shows its effect.
STEP_THROUGH = """async () => {
  const times = [], next = document.querySelector("[data-step=next]");
  const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const drawn = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  press("Home");
  await drawn();
  while (next.getAttribute("aria-disabled") === "false") {
    const start = performance.now();
    press("n");
    await drawn();
    times.push(performance.now() - start);
  }
  return times;
}"""


def busy_share(seconds):
    """Of the host's cores, while the benchmark sleeps."""

    def ticks():
        counts = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
        return counts[3] + counts[4], sum(counts)

    idle, total = ticks()
    time.sleep(seconds)
    idle_now, total_now = ticks()
    return 1 - (idle_now - idle) / (total_now - total)


def quiet_moment(most_seconds):
    """Waits for half a second in which the cores are nearly idle. Returns the last share that it saw, in percent."""
    deadline = time.monotonic() + most_seconds
    while (share := busy_share(0.5)) > 0.15 and time.monotonic() < deadline:
        pass
    return 100 * share


def opening(page, act):
    """The seconds until the first step is drawn, and the run that was shown."""
    with page.expect_response(
        lambda answer: (
            "/debugger/" in answer.url and answer.request.resource_type == "fetch" and answer.status == 200
        )
    ) as result:
        start = time.perf_counter()
        act()
        page.wait_for_function("() => document.getElementById('position')?.textContent.startsWith('Step')")
        seconds = time.perf_counter() - start
    return seconds, result.value


def spread(values, unit, digits):
    return f"median {statistics.median(values):.{digits}f} {unit}, worst {max(values):.{digits}f} of {len(values)}"


def measure(course, page, options):
    student, opens, steps, busy = course.user("student_bench"), [], [], []
    browser.sign_in_as(page, course, student.name)
    for turn in range(options.opens):
        submission = student.submit({"source": f"{ATTENTION}# {turn}\n"}, "attention", mode="sample")
        page.goto(f"/submissions/{submission['id']}")
        time.sleep(options.pause)  # the slots refill
        busy.append(quiet_moment(options.patience))
        seconds, _ = opening(page, lambda: browser.follow(page, "Look inside with the debugger"))
        opens.append(seconds)
        busy.append(quiet_moment(options.patience))
        steps += page.evaluate(STEP_THROUGH)
    print(
        f"{len(os.sched_getaffinity(0))} cores, busy with other work before each measurement: {spread(busy, '%', 0)}"
    )
    print(f"attention's example, from the click to the first step: {spread(opens, 's', 2)}")
    print(f"a step: {spread(steps, 'ms', 0)}; p99 {statistics.quantiles(steps, n=100)[-1]:.0f}")

    page.get_by_text("Another case").click()
    page.locator("select[name=case]").select_option("benchmark")

    def run_the_largest():
        with page.expect_navigation():
            browser.press(page, "Run")

    quiet_moment(options.patience)
    seconds, answer = opening(page, run_the_largest)
    walk = (run := answer.json())["inside"]["walks"][0]
    print(
        f"at {run['shape']}: {seconds:.1f} s, {len(answer.body()) / 1e6:.1f} MB, {len(walk['stops'])} steps kept "
        f"and {walk['skipped']} not\n  {page.locator('#outcome').text_content()}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opens", type=int, default=9, help="each of another submission")
    parser.add_argument("--pause", type=float, default=1.5, help="seconds before each of those")
    parser.add_argument("--patience", type=float, default=5, help="seconds to wait for idle cores")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as data,
        staffed_course(Grader, data=Path(data)) as course,
        browser.chromium() as chromium,
        browser.window(chromium, course.url) as page,
    ):
        measure(course, page, options)


if __name__ == "__main__":
    main()
