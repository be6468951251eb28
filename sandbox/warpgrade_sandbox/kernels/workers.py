"""Processes that run the compiler for a replay. Its threads would spend much of their time waiting for the GIL."""

import os
import queue
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn, TypeVar

from warpgrade_sandbox.faults import Fault

T = TypeVar("T")


class _Worker(NamedTuple):
    pid: int
    calls: Connection
    answers: Connection


_idle = queue.LifoQueue[_Worker]()


def start_workers(count: int, confine: Callable[[], object], warm_up: Callable[[], object]) -> None:
    """Before CUDA is opened, which no fork survives. Only the one that gets the first kernel warms up."""
    for left in reversed(range(count)):
        (their_calls, calls), (answers, their_answers) = os.pipe(), os.pipe()
        if (pid := os.fork()) == 0:
            _work(
                Connection(their_calls), Connection(their_answers), [confine] if left else [confine, warm_up]
            )
        os.close(their_calls)
        os.close(their_answers)
        _idle.put(_Worker(pid, Connection(calls), Connection(answers)))


def _work(calls: Connection, answers: Connection, first: list[Callable[[], object]]) -> NoReturn:
    try:
        for step in first:
            step()
        while True:
            function, arguments = calls.recv()
            try:
                answers.send((function(*arguments), None))
            except Fault as fault:
                answers.send((None, (type(fault), fault.remark)))
    finally:
        os._exit(1)


def in_a_worker(function: Callable[..., T], *arguments: Any) -> T:
    """In this process, if none is idle."""
    try:
        worker = _idle.get_nowait()
    except queue.Empty:
        return function(*arguments)
    try:
        worker.calls.send((function, arguments))
        result, fault = worker.answers.recv()
    except (EOFError, OSError):  # the compiler crashed, and would have taken this process with it
        os.waitpid(worker.pid, 0)
        os._exit(1)
    _idle.put(worker)
    if fault:
        kind, remark = fault
        raise kind(remark.code, remark.message, remark.line)
    return result  # type: ignore[no-any-return]
