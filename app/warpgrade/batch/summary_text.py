"""A run's shares, in sentences."""

from collections.abc import Iterator

from warpgrade.batch.shares import Shares, Summary


def summary_lines(summary: Summary) -> Iterator[str]:
    unanswered = f" That counts as wrong the {summary.tasks_unanswered:,} with no answer."
    right = f"Right: {summary.right:.1%} of all {_counted(summary.tasks, 'task')} in the folder."
    yield right + unanswered if summary.tasks_unanswered else right
    if summary.most_samples > 1:
        yield from _several_samples(summary)
    if summary.fast_p is None:
        yield "There is no fast_p, since sim measures no time. Grade on a GPU to get it."
    else:
        yield f"Right and over p times as fast as torch, of the same tasks: {_fast(summary)}."
    for level, shares in summary.levels.items():
        if shares.tasks < summary.tasks:
            yield (
                f"Level {level}: {shares.right:.1%} right of {_counted(shares.tasks, 'task')}, "
                f"{shares.tasks_unanswered:,} with no answer{'; ' if shares.fast_p else ''}{_fast(shares)}."
            )
    if summary.mode == "sample":
        yield "Only each task's example was graded."
    for count, kind, consequence in (
        (summary.answers_right_but_untimed, "right answer", "had no fair time, which counts as not fast"),
        (summary.answers_right_but_only_copying, "right answer", "left all arithmetic to torch"),
        (summary.answers_ungraded, "answer", "got no grade, which counts as wrong"),
        (
            summary.answers_unmatched,
            "answer",
            "found no single problem, which counts for no task. The rows say why",
        ),
    ):
        if count:
            yield f"{_counted(count, kind)} {consequence}."


def _several_samples(shares: Shares) -> Iterator[str]:
    passed = ", ".join(f"pass@{k} {share:.1%}" for k, share in shares.pass_at_k.items())
    yield f"A task with several answers counts by the share of them that is right: {passed}."
    if shares.fewest_samples < shares.most_samples:
        yield (
            f"Tasks have from {shares.fewest_samples:,} to {shares.most_samples:,} answers. "
            "One with fewer than k passes if any of them is right."
        )


def _fast(shares: Shares) -> str:
    return ", ".join(f"fast_{p} {share:.1%}" for p, share in (shares.fast_p or {}).items())


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
