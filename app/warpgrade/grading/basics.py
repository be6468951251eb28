"""What a client needs to know of grading. It imports nothing heavy, so that commands start quickly."""

from pathlib import Path

from warpgrade.errors import UsageError

DEFAULT_PROBLEM = "softmax"
MAX_SEED = 2**53 - 1  # so that JavaScript reads it whole
MAX_FILE_BYTES = 8 * 2**20  # a notebook carries its outputs


def read_file(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_FILE_BYTES + 1)  # enough to know that it is too large
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
