"""What the processes of one capture have worked out, kept where each can find it."""

import contextlib
import hashlib
import os
import pickle
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class Board(dict[str, T]):
    """A dictionary that, once it has a folder, also holds what others have put there.

    They all run the same student's code, and so have nothing to fear from each other's pickles.
    """

    folder: Path | None = None

    def share(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        for key, value in list(self.items()):
            self[key] = value

    def _path(self, key: str) -> Path:
        assert self.folder
        return self.folder / hashlib.sha256(key.encode()).hexdigest()

    def __contains__(self, key: object) -> bool:
        if self.folder and isinstance(key, str) and not super().__contains__(key):
            with contextlib.suppress(OSError):
                super().__setitem__(key, pickle.loads(self._path(key).read_bytes()))
        return super().__contains__(key)

    def __setitem__(self, key: str, value: T) -> None:
        super().__setitem__(key, value)
        if self.folder:
            unfinished = self.folder / str(os.getpid())
            with contextlib.suppress(OSError):  # the file may have emptied its disk
                unfinished.write_bytes(pickle.dumps(value))
                unfinished.replace(self._path(key))
