"""The log of a long-running process: a JSON object a line, or text at a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from warpgrade.settings import Settings

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(
            f" {name}={json.dumps(value, default=str)}" for name, value in _fields(record).items()
        )
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower()}: {record.message}{fields}"


def start_logging(settings: Settings) -> None:
    is_text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Text() if is_text else _Json())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("warpgrade").setLevel(settings.log_level.upper())
    if is_text and settings.log_level == "info":  # a line for each request would bury the rest
        logging.getLogger("warpgrade.requests").setLevel(logging.WARNING)
    # DBOS adds a handler of its own unless it finds one.
    logging.getLogger("dbos").addHandler(logging.NullHandler())
