"""A course's export, on its way out or in. It is too large for memory, so it waits in a temporary folder."""

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO

from fastapi.responses import FileResponse
from starlette.types import Receive, Scope, Send

from warpgrade.errors import UnavailableError
from warpgrade.service.course.moving import Arriving, Imported
from warpgrade.service.facade import Service
from warpgrade.service.identity.caller import Caller

MEDIA_TYPE = "application/vnd.sqlite3"


class _PassingFile(FileResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:  # a background task would not run for a client that has gone
            shutil.rmtree(Path(self.path).parent, ignore_errors=True)


def exported(deployment: Service, caller: Caller, name: str) -> FileResponse:
    with contextlib.ExitStack() as stack:
        path = Path(tempfile.mkdtemp()) / "course"
        stack.callback(shutil.rmtree, path.parent)
        course = deployment.moving.export(caller, name, path)
        stack.pop_all()
    return _PassingFile(path, media_type=MEDIA_TYPE, filename=f"{course.slug}.course")


def imported(deployment: Service, caller: Caller, upload: BinaryIO, arriving: Arriving) -> Imported:
    with tempfile.TemporaryDirectory() as folder:
        try:
            with (path := Path(folder) / "course").open("wb") as copy:
                shutil.copyfileobj(upload, copy)
        except OSError as error:
            raise UnavailableError(f"The server cannot keep the file: {error.strerror}.") from None
        return deployment.moving.take_in(caller, path, arriving)
