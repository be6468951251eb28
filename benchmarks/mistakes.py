"""Grades the labelled mistakes in `mistakes/`, searches each, and counts those that are put on their line."""

import argparse
import csv
import statistics
import time
from pathlib import Path

from warpgrade import Grader, Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).with_suffix(""))
    folder = parser.parse_args().folder
    with open(folder / "expected.tsv", newline="") as table:
        labels = list(csv.DictReader(table, delimiter="\t"))
    at_once, after, seconds = 0, 0, []
    with Grader(Settings(slots=1)) as grader:
        for label in labels:
            source, lines = (folder / label["file"]).read_bytes(), label["line"].split(",")
            graded = grader.grade(source, label["problem"], seed=1)
            if graded.passed:
                print(f"ACCEPTED   {label['file']}: {label['about']}", flush=True)
                continue
            started = time.monotonic()
            report = grader.find_mistake(source, label["problem"], graded)
            seconds.append(time.monotonic() - started)
            at_once += str(graded.findings[0].line) in lines
            after += (is_found := str(report.findings[0].line) in lines)
            print(
                f"{'found' if is_found else 'NOT FOUND':10} {label['file']}, line {label['line']}: {label['about']}"
            )
            for one in (graded, report):
                print(f"    {one.findings[0].code}: {one.summary}", flush=True)
    print(
        f"Of {len(seconds)} refused files, {at_once} get their line with the verdict, and {after} after the search."
    )
    print(
        f"A search takes {statistics.median(seconds):.1f} s at the median, and at most {max(seconds):.0f} s."
    )


if __name__ == "__main__":
    main()
