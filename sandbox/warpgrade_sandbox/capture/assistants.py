"""Forks that wait for a job with the child, and record its other cases while it runs the example.

Nothing rests on them: the child itself does any case that they leave undone.
"""

import contextlib
import os
import select
import signal
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from warpgrade_sandbox.capture.processes import discard_further_output

_NUMBER_BYTES = 2

# Takes the job's line, the folder that all share, and the numbers of the cases that fall to this assistant.
Assist = Callable[[bytes, Path, Iterator[int]], None]


class PipeLock:
    """A lock between processes, in a sandbox that has neither shared memory nor file locks."""

    def __init__(self) -> None:
        self._take, self._give = os.pipe()
        os.write(self._give, b".")

    def __enter__(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGVTALRM, signal.SIGPROF})
        os.read(self._take, 1)

    def __exit__(self, *error: object) -> None:
        os.write(self._give, b".")
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)


@dataclass
class _Assistant:
    pid: int
    job: int  # a pipe to it
    news: int  # from it: a byte for each case that it has done, and the end when it exits


def _has_failed(assistant: _Assistant) -> bool:
    try:
        return os.waitpid(assistant.pid, 0)[1] != 0
    except ChildProcessError:  # the file has waited for any child, and got this one
        return True


class Assistants:
    def __init__(self, count: int, warm_up: Callable[[], object], assist: Assist) -> None:
        self._folder = Path.cwd() / ".assistants"
        self._numbers, self._more_numbers = os.pipe()
        self._working: list[_Assistant] = []
        self._waiting: list[_Assistant] = []
        for _ in range(count):
            (its_job, job), (news, its_news) = os.pipe(), os.pipe()
            if (pid := os.fork()) == 0:
                for pipe in (self._more_numbers, job, *(other.job for other in self._waiting)):
                    os.close(pipe)
                self._live(its_job, its_news, warm_up, assist)
            os.close(its_job)
            os.close(its_news)
            self._waiting.append(_Assistant(pid, job, news))

    def __len__(self) -> int:
        return len(self._waiting)

    def _live(self, job: int, news: int, warm_up: Callable[[], object], assist: Assist) -> NoReturn:
        def numbers() -> Iterator[int]:
            while number := os.read(self._numbers, _NUMBER_BYTES):
                yield int.from_bytes(number)
                os.write(news, b".")

        try:
            discard_further_output()
            warm_up()
            with os.fdopen(job, "rb") as pipe:
                line = pipe.read()
            if line:
                os.chdir(own := tempfile.mkdtemp(dir=self._folder))
                os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = own
                assist(line, self._folder, numbers())
            os._exit(0)
        finally:
            os._exit(1)

    def make_folder(self) -> Path:
        self._folder.mkdir()
        return self._folder

    def begin(self, line: bytes, numbers: range) -> None:
        os.write(self._more_numbers, b"".join(number.to_bytes(_NUMBER_BYTES) for number in numbers))
        os.close(self._more_numbers)
        self._working, self._waiting = self._waiting, []
        for assistant in self._working:
            with contextlib.suppress(BrokenPipeError), os.fdopen(assistant.job, "wb") as pipe:
                pipe.write(line)

    def dismiss(self) -> None:
        """Those that have not begun exit, and so leave the job all of its memory."""
        while self._waiting:
            os.close(self._waiting.pop().job)

    def wait_until(self, is_done: Callable[[], bool]) -> bool:
        """False if it will not be, or one of them has failed."""
        while not is_done():
            if not self._working:
                return False
            ready, _, _ = select.select([one.news for one in self._working], [], [])
            for assistant in [one for one in self._working if one.news in ready]:
                if not os.read(assistant.news, select.PIPE_BUF):
                    self._working.remove(assistant)
                    if _has_failed(assistant):
                        os.read(self._numbers, 1 << 16)  # the others take no more
                        self._working.clear()
                        break
        return True
