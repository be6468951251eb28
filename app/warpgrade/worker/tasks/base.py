"""What the worker asks of every kind of job."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy.orm import Session

from warpgrade.grading.grader import Grader
from warpgrade.queue.jobs import Queue
from warpgrade.report import Report
from warpgrade.store.problems import Versions
from warpgrade.store.tables import Job
from warpgrade.worker.claim import Claim

GAVE_UP = "The grader failed on this several times; its log has the cause."
# The seconds before each further try.
PAUSES_AFTER_A_FAILURE = (0, 2)
PAUSES_ON_A_BUSY_HOST = (2, 10, 60, 300, 900)


@dataclass(frozen=True)
class Means:
    grader: Grader
    claim: Claim
    must_make_way: Callable[[], bool]


class Task(ABC):
    """One try at a job. Making one cannot fail, so that even a job that cannot be loaded can be given up."""

    report: Report | None = None  # of the file that it graded, if it did

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    def load(self, session: Session, versions: Versions) -> None: ...

    @abstractmethod
    def run(self, means: Means) -> None: ...

    def pause_before_retry(self) -> float | None:
        """After `run`. None if its result stands."""
        return None

    @abstractmethod
    def store(self, session: Session, queue: Queue) -> None: ...

    @abstractmethod
    def give_up(self, session: Session, queue: Queue) -> None:
        """Needs nothing from `load` or `run`."""


def next_pause(pauses: tuple[int, ...], job: Job) -> float | None:
    return pauses[job.failures] if job.failures < len(pauses) else None
