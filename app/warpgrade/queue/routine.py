"""A chore that repeats in the background, through any failure."""

import logging
import threading
from collections.abc import Callable

from warpgrade.store.database import OUTAGES, cause_of

log = logging.getLogger(__name__)


class Routine:
    def __init__(self, name: str, chore: Callable[[], object], seconds: float) -> None:
        self._name, self._chore, self._seconds = name, chore, seconds
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=f"warpgrade-{name}", daemon=True)
        self._thread.start()

    def _repeat(self) -> None:
        was_failing = False
        while not self._closed.wait(self._seconds):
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

    def close(self) -> None:
        self._closed.set()
        self._thread.join(timeout=30)
