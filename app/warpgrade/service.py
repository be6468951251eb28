"""Takes submissions, stores them, and grades them in the background."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from warpgrade.grading.attempt import MadeWay, Request
from warpgrade.grading.grader import Grader, new_seed
from warpgrade.problems.folder import bundled_slugs, find_problem
from warpgrade.report import CaseResult, Mode
from warpgrade.store.database import Database
from warpgrade.store.problems import Problems
from warpgrade.store.submissions import Submissions
from warpgrade.store.tables import Event, User
from warpgrade.store.users import Users

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0  # for events that another process wrote


class Service:
    def __init__(self, database: Database, grader: Grader) -> None:
        self.users, self.problems, self.submissions = (
            Users(database),
            Problems(database),
            Submissions(database),
        )
        self._grader = grader
        # With one thread to spare, the grader sees that somebody is waiting whenever there is a backlog.
        self._workers = ThreadPoolExecutor(grader.slots + 1, "warpgrade-grade")
        # A slow file starts again here, where such files can never hold more than half the slots.
        self._slow_workers = ThreadPoolExecutor(max(1, grader.slots // 2), "warpgrade-slow")
        self._profilers = ThreadPoolExecutor(1, "warpgrade-profile")
        self._followers: dict[str, set[Callable[[], object]]] = defaultdict(set)
        for slug in bundled_slugs():
            self.problems.publish(find_problem(slug))
        for submission_id, mode in self.submissions.unfinished():
            self._enqueue(submission_id, mode)

    def close(self) -> None:
        """Finishes the grades in hand. Those still waiting are taken up at the next start."""
        for wait in (False, True):
            for workers in (self._workers, self._slow_workers, self._profilers):
                workers.shutdown(wait, cancel_futures=True)

    def submit(self, user: User, slug: str, source: bytes, mode: Mode) -> str:
        submission_id = self.submissions.add(user, self.problems.current(slug), source, mode, new_seed())
        self._enqueue(submission_id, mode)
        return submission_id

    def _enqueue(self, submission_id: str, mode: str) -> None:
        is_profile = mode == "profile"
        (self._profilers if is_profile else self._workers).submit(
            self._grade, submission_id, is_slow=is_profile
        )

    def _grade(self, submission_id: str, is_slow: bool = False) -> None:
        try:
            if (submission := self.submissions.begin(submission_id)) is None:
                return
            self._wake(submission_id)

            def on_case(result: CaseResult) -> None:
                self.submissions.add_event(submission, "case", result)
                self._wake(submission_id)

            problem = self.problems.version(submission.problem_version_id)
            request = Request(problem, cast(Mode, submission.mode), submission.seed, on_case)
            report = self._grader.grade_request(submission.source, request, makes_way=not is_slow)
            self.submissions.finish(submission, report)
            self._wake(submission_id)
        except MadeWay:
            with contextlib.suppress(RuntimeError):  # the service is closing
                self._slow_workers.submit(self._grade, submission_id, is_slow=True)
        except Exception:
            log.exception("Submission %s was not graded; it is taken up at the next start.", submission_id)

    def _wake(self, submission_id: str) -> None:
        for wake in tuple(self._followers.get(submission_id, ())):
            with contextlib.suppress(RuntimeError):  # its loop has closed
                wake()

    async def follow(self, submission_id: str, after: int = 0) -> AsyncGenerator[Event]:
        """The submission's events after this number, as they come, until it is done."""
        news, loop = asyncio.Event(), asyncio.get_running_loop()

        def wake() -> None:
            loop.call_soon_threadsafe(news.set)

        self._followers[submission_id].add(wake)
        try:
            seen = 0
            while True:
                news.clear()
                for event in await asyncio.to_thread(self.submissions.events, submission_id, seen):
                    seen = event.number
                    if seen > after:
                        yield event
                    if event.kind == "done":
                        return
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), _POLL_SECONDS)
        finally:
            self._followers[submission_id].discard(wake)
            if not self._followers[submission_id]:
                del self._followers[submission_id]
