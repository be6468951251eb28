"""A chore that repeats in the background, through any failure."""

import logging
import threading
from collections.abc import Callable

from warpgrade.store.database import OUTAGES, cause_of

log = logging.getLogger(__name__)


class Routine:
    def __init__(self, name: str, chore: Callable[[], object], seconds: float) -> None:
        self._name, self._chore, self._seconds = name, chore, seconds
        self._is_closed, self._hurried = False, threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=f"warpgrade-{name}", daemon=True)
        self._thread.start()

    def _repeat(self) -> None:
        was_failing = False
        while self._wait():
            try:
                self._chore()
                was_failing = False
            except Exception as error:
                if not was_failing:
                    log.error(
                        "The %s failed: %s",
                        self._name,
                        cause_of(error),
                        exc_info=not isinstance(error, OUTAGES),
                    )
                was_failing = True

    def _wait(self) -> bool:
        self._hurried.wait(self._seconds)
        self._hurried.clear()
        return not self._is_closed

    def hurry(self) -> None:
        self._hurried.set()

    def close(self) -> None:
        self._is_closed = True
        self.hurry()
        self._thread.join(timeout=30)
