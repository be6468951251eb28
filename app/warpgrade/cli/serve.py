"""`warpgrade serve`."""

import contextlib
import signal
import socket
import sys

import uvicorn

from warpgrade.api.app import create_app
from warpgrade.errors import UsageError
from warpgrade.grading.grader import Grader
from warpgrade.service import Service
from warpgrade.settings import Settings
from warpgrade.store.database import Database

_FIRST_INSTRUCTOR = "first-instructor"
_SHUTDOWN_SECONDS = 5


def run_server(settings: Settings) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the sandboxes are closed
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_bind(settings.host, settings.port))
        database = stack.enter_context(contextlib.closing(Database(settings.data)))
        grader = stack.enter_context(Grader(settings))
        grader.warm_up()
        service = stack.enter_context(contextlib.closing(Service(database, grader)))
        listener.listen()
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        if not service.users.has_instructor():
            token = service.users.add(_FIRST_INSTRUCTOR, "instructor")
            print(f"The first instructor's token, shown only now:\n  {token}\nGrade a file with it:")
            print(f'  curl -H "Authorization: Bearer {token}" -F file=@kernel.py \\')
            print(f'    "{url}/api/v1/problems/softmax/submissions?wait=60"')
        device = ("cuda, hardened" if settings.hardened else "cuda") if grader.machine.gpus else "sim"
        sandbox = grader.machine.launcher.name
        print(
            f"Listening on {url} (device {device}, sandbox {sandbox}, {grader.slots} slots, data in {settings.data})",
            flush=True,
        )
        config = uvicorn.Config(
            create_app(service), log_level="warning", timeout_graceful_shutdown=_SHUTDOWN_SECONDS
        )
        uvicorn.Server(config).run([listener])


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
