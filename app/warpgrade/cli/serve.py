"""`warpgrade serve` and `warpgrade worker`."""

import contextlib
import gc
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from types import FrameType

import uvicorn

from warpgrade.errors import ConflictError, SandboxError, UsageError
from warpgrade.grading.basics import DEFAULT_PROBLEM
from warpgrade.grading.grader import Grader
from warpgrade.logs import start_logging
from warpgrade.service.facade import Service
from warpgrade.settings import Settings
from warpgrade.worker.worker import Worker, niceness

_FIRST_INSTRUCTOR = "first-instructor"
_SHUTDOWN_SECONDS = 5
_BACKLOG = 2048
_MAX_HEADER_BYTES = 64 * 1024

MakeGrader = Callable[[Settings], Grader]


class _Server(uvicorn.Server):
    on_exit: list[Callable[[], None]]

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        for callback in self.on_exit:
            threading.Thread(target=callback).start()  # they take locks, which a signal's handler must not
        super().handle_exit(sig, frame)


def _start(stack: contextlib.ExitStack, settings: Settings) -> Service:
    def leave(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the draining short
        sys.exit(0)

    start_logging(settings)
    signal.signal(signal.SIGTERM, leave)
    return stack.enter_context(contextlib.closing(Service(settings)))


def _start_worker(stack: contextlib.ExitStack, service: Service, make_grader: MakeGrader) -> Worker:
    worker = Worker(service.settings, service.queue, make_grader, service.lms.courier.run)
    stack.callback(worker.close)
    stack.callback(service.lms.courier.close)  # an errand ends early, and hands its lease back
    service.reaper.watch(worker.health.id, worker.in_hand)
    worker.open()
    return worker


def _describe(worker: Worker) -> str:
    grader = worker.grader
    device = ("cuda, hardened" if grader.settings.hardened else "cuda") if grader.machine.gpus else "sim"
    return f"device {device}, sandbox {grader.machine.launcher.name}, {grader.slots} slots"


def _where(service: Service) -> str:
    return f"data in {service.settings.data if service.database.is_sqlite else service.database.name}"


def run_worker(settings: Settings, make_grader: MakeGrader = Grader) -> None:
    if settings.database_url and hasattr(os, "nice"):  # on SQLite it would keep the API waiting for the lock
        os.nice(niceness(settings))
    with contextlib.ExitStack() as stack:
        service = _start(stack, settings)
        worker = _start_worker(stack, service, make_grader)
        print(f"Working as {worker.health.id} ({_describe(worker)}, {_where(service)})", flush=True)
        worker.health.is_hopeless.wait()
        raise SandboxError(f"{worker.health.detail} The worker exits, so that it can be started afresh.")


def run_server(settings: Settings, *, with_worker: bool = True, make_grader: MakeGrader = Grader) -> None:
    from warpgrade.http.pages.templating import has_editor
    from warpgrade.http.site import create_site

    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_bind(settings.host, settings.port))
        service = _start(stack, settings)
        app = create_site(service)
        worker = _start_worker(stack, service, make_grader) if with_worker else None
        config = uvicorn.Config(
            app,
            http="h11",  # httptools is quicker, but takes headers of any size
            h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=_BACKLOG,
            forwarded_allow_ips=settings.trusted_proxies,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        server = _Server(config)
        server.on_exit = [service.end_waits, *([worker.stop_taking] if worker else [])]
        listener.listen(_BACKLOG)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        if not has_editor():
            print(
                "The pages have a plain text area. For the editor, install Node 18 or later, and then warpgrade again."
            )
        _print_way_in(service, settings.public_url or url.replace("//0.0.0.0:", "//localhost:"))
        print(
            f"Listening on {url} ({_describe(worker) if worker else 'no worker'}, {_where(service)})",
            flush=True,
        )
        gc.freeze()  # or a full collection, over all that was imported, would stall every request in hand
        server.run([listener])


def _print_way_in(service: Service, url: str) -> None:
    url, instructors = url.rstrip("/"), service.accounts.instructors()
    if not (instructors or service.accounts.administrators()):
        with contextlib.suppress(ConflictError):  # another process was first, and prints it
            users = service.within(service.courses.named(None)).users
            instructors = [users.add(_FIRST_INSTRUCTOR, "instructor").account]
            token = service.credentials.grant(instructors[0], "first start").token
            print(f"The first instructor's token, shown only now:\n  {token}\nGrade a file with it:")
            print(f'  curl -H "Authorization: Bearer {token}" -F file=@kernel.py \\')
            print(f'    "{url}/api/v1/problems/{DEFAULT_PROBLEM}/submissions?wait=60"')
    if [one.name for one in instructors] == [_FIRST_INSTRUCTOR] and not instructors[0].has_joined:
        print(
            f"Open this link to start in the browser:\n  {url}{service.credentials.link_for(instructors[0]).path}"
        )


def _bind(host: str, port: int) -> socket.socket:
    # asyncio turns Nagle's algorithm off only where the protocol is named.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise UsageError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    return listener
