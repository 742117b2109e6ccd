"""Logging that cannot leak: an exception is shown by type and place, never by its message."""

import json
import logging
import traceback
from datetime import UTC, datetime
from types import TracebackType
from typing import override

from dye4ai_proxy.errors import Dye4AIError

type _ExcInfo = tuple[type[BaseException], BaseException, TracebackType | None] | tuple[None, ...]


def describe(error: BaseException) -> str:
    """Name a fault. A foreign message may quote a key or an employee's text, so it is left out."""
    if isinstance(error, Dye4AIError):
        return f"{error.cause} {error.mend}"
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " < ".join(f"{frame.filename}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__} at {places}"


class _Text(logging.Formatter):
    @override
    def formatException(self, ei: _ExcInfo) -> str:
        return describe(ei[1]) if ei[1] else ""


class _Json(_Text):
    @override
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "pid": record.process,
        }
        fault = {"fault": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | fault | getattr(record, "fields", {}))


def start_logging(package: str = "dye4ai_proxy", *, as_json: bool = False) -> None:
    """Log to standard error. Libraries log only warnings, since their debug lines hold headers."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger(package).setLevel(logging.INFO)
