"""The folders in which local slots work. Each is locked while its grader lives, so a dead one's can be told."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_PREFIX = "warpgrade-scratch-"


class Scratch:
    def __init__(self) -> None:
        while True:  # another grader's sweep may take it before it is locked
            self.path = tempfile.mkdtemp(prefix=_PREFIX)
            with contextlib.suppress(FileNotFoundError):
                self._lock = os.open(self.path, os.O_RDONLY)
                with contextlib.suppress(OSError):  # where nothing can be locked, nothing is swept
                    fcntl.flock(self._lock, fcntl.LOCK_EX)
                if os.path.exists(self.path):
                    return
                os.close(self._lock)

    def remove(self) -> None:
        _remove(self.path)
        os.close(self._lock)


def sweep() -> None:
    """Removes what this user's dead graders have left."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, folder := os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
            if os.fstat(folder).st_uid == os.geteuid():  # another user could put a link in its place
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(str(path))


def _remove(path: str) -> None:
    try:
        os.rmdir(path)
    except FileNotFoundError:
        return
    except OSError:  # these two cope with any depth, and with folders that deny their owner
        subprocess.run(["chmod", "-R", "u+rwx", path], stderr=subprocess.DEVNULL, check=False)
        subprocess.run(["rm", "-rf", path], stderr=subprocess.DEVNULL, check=False)
