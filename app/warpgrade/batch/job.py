"""One batch, from the path that the user gave to the files that they asked for."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from warpgrade.batch.files import list_folder, open_zip
from warpgrade.batch.grouping import grouped
from warpgrade.batch.items import Listing
from warpgrade.batch.journal import Journal
from warpgrade.batch.lines import list_lines
from warpgrade.batch.matching import matched
from warpgrade.batch.output import Output, Scheme, csv_header, csv_row, describe, json_row
from warpgrade.batch.replies import REPLY_SUFFIXES
from warpgrade.batch.runner import Plan, Runner
from warpgrade.batch.shares import Measure, Sample, Summary
from warpgrade.errors import UsageError
from warpgrade.grading.grader import Grader
from warpgrade.grading.reading.packing import SOURCE_SUFFIXES
from warpgrade.problems.folder import Problem
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import Verdict


@dataclass(frozen=True)
class Destination:
    csv: Path | None
    jsonl: Path | None
    summary: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.csv, self.jsonl, self.summary) if path]

    @property
    def journal(self) -> Path:
        return self.paths[0].with_name(f"{self.paths[0].name}.progress")

    def check(self, source: Path) -> None:
        if not (self.csv or self.jsonl):
            raise UsageError("Say where the results go: --csv OUT, --jsonl OUT, or both.")
        if len({os.path.realpath(path) for path in (source, *self.paths)}) <= len(self.paths):
            raise UsageError("The input, --csv, --jsonl and --summary must be different files.")
        for path in self.paths:
            if not path.parent.is_dir() or (path.exists() and not path.is_file()):
                raise UsageError(f"Cannot write {path}: it must be a file in a folder that exists.")
            if path.suffix.lower() in (*SOURCE_SUFFIXES, ".zip"):
                raise UsageError(f"{path} is named like a submission, so it is not overwritten with results.")


@dataclass
class Tally:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    reused: int = 0
    disturbed: int = 0
    unmatched: int = 0
    summary: Summary | None = None


@contextlib.contextmanager
def open_listing(
    source: Path,
    destination: Destination,
    markdown: bool = False,
    code_field: str | None = None,
    id_field: str | None = None,
    spec: ProblemSpec | None = None,
    problems: Sequence[Problem] = (),
) -> Iterator[Listing]:
    """Given the problem, or many for each item to find its own among, a file and those that it imports are one item."""
    suffixes = (*SOURCE_SUFFIXES, ".zip", *(REPLY_SUFFIXES if markdown else ()))
    with contextlib.ExitStack() as stack:
        if source.is_dir():
            listing = list_folder(source, suffixes, ignored=[*destination.paths, destination.journal])
        elif not source.is_file():
            raise UsageError(f"There is no folder or file {source}.")
        elif source.suffix.lower() == ".zip":
            listing = stack.enter_context(open_zip(source, suffixes))
        elif source.suffix.lower() in (".jsonl", ".ndjson"):
            listing = list_lines(source, code_field, id_field)
        else:
            raise UsageError(
                f"{source} is no folder, .zip or .jsonl file. For one file, use `warpgrade grade`."
            )
        if not listing.items:
            kinds = f": no file ends in {', '.join(suffixes)}" if listing.skipped else ""
            raise UsageError(f"{source} holds nothing to grade{kinds}.")
        items = listing.items
        if problems:
            folder = source.resolve().name if source.is_dir() else source.stem
            items = grouped(matched(items, problems, folder), *(problem.spec for problem in problems))
        elif spec:
            items = grouped(items, spec)
        yield Listing(items, listing.skipped)


def run_batch(
    grader: Grader,
    listing: Listing,
    plan: Plan,
    scheme: Scheme,
    destination: Destination,
    on_done: Callable[[], object] = lambda: None,
    measure: Measure | None = None,
) -> Tally:
    """Writes the outputs from their start each time, so that no row is ever there twice."""
    tally, samples = Tally(), []
    with contextlib.ExitStack() as stack:
        journal = stack.enter_context(contextlib.closing(Journal(destination.journal)))
        table, lines, summary = (
            stack.enter_context(contextlib.closing(Output(path))) if path else None
            for path in (destination.csv, destination.jsonl, destination.summary)
        )
        if table:
            table.write(csv_header())
        results = Runner(grader, journal, plan).grade(listing.items, on_done)
        for graded in stack.enter_context(contextlib.closing(results)):
            row = describe(graded, scheme)
            if table:
                table.write(csv_row(row))
            if lines:
                lines.write(json_row(row, graded))
            tally.verdicts[graded.verdict] += 1
            tally.reused += graded.is_reused
            tally.disturbed += bool(row["disturbed"])
            tally.unmatched += graded.item.unmatched is not None
            if measure and graded.problem:
                samples.append(Sample.of(graded, graded.problem))
        if measure:
            tally.summary = measure.summary(samples, tally.unmatched, plan.mode, not grader.machine.gpus)
            if summary:
                summary.write(tally.summary.model_dump_json(indent=2).encode() + b"\n")
    return tally
