"""Tells this process, and on PostgreSQL every other, that something was committed.

A signal only saves waiting for the next poll, so one that is lost or doubled does no harm.
"""

import logging
import secrets
import threading
from collections.abc import Callable

from sqlalchemy import Engine, bindparam, func, select
from sqlalchemy.orm import Session

log = logging.getLogger(__name__)

_CHANNEL = "warpgrade"
_PAUSE_SECONDS = 1.0
_NOTIFY = select(func.pg_notify(_CHANNEL, bindparam("payload")))


class Signals:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._is_shared = engine, engine.dialect.name == "postgresql"
        self._sender = secrets.token_hex(4)
        self._listeners: list[Callable[[str], object]] = []
        self._closed = threading.Event()

    def send(self, session: Session, topic: str) -> None:
        if topic in (topics := session.info.setdefault(_CHANNEL, set())):
            return
        topics.add(topic)
        if self._is_shared:
            session.connection().execute(_NOTIFY, {"payload": f"{self._sender} {topic}"})

    def after_commit(self, session: Session) -> None:
        for topic in session.info.get(_CHANNEL, ()):
            self._deliver(topic)

    def listen(self, listener: Callable[[str], object]) -> None:
        if self._is_shared and not self._listeners:
            threading.Thread(target=self._relay, name="warpgrade-signals", daemon=True).start()
        self._listeners.append(listener)

    def close(self) -> None:
        self._closed.set()

    def _deliver(self, topic: str) -> None:
        for listener in self._listeners:
            listener(topic)

    def _relay(self) -> None:
        while not self._closed.is_set():
            try:
                self._relay_until_lost()
            except Exception as error:  # whoever polls reports the outage
                log.debug("No signals from the database: %s", error)
                self._closed.wait(_PAUSE_SECONDS)

    def _relay_until_lost(self) -> None:
        pooled = self._engine.raw_connection()
        connection = pooled.driver_connection
        pooled.detach()
        assert connection is not None
        with connection:
            connection.autocommit = True
            connection.execute(f"LISTEN {_CHANNEL}")
            while not self._closed.is_set():
                for notice in connection.notifies(timeout=_PAUSE_SECONDS):
                    sender, _, topic = notice.payload.partition(" ")
                    if sender != self._sender:
                        self._deliver(topic)
