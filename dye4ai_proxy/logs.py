"""Logging that cannot leak: an exception is shown by type and place, never by its message."""

import logging
import traceback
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


class _Formatter(logging.Formatter):
    @override
    def formatException(self, ei: _ExcInfo) -> str:
        return describe(ei[1]) if ei[1] else ""


def start_logging(package: str = "dye4ai_proxy") -> None:
    """Log to standard error. Libraries log only warnings, since their debug lines hold headers."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger(package).setLevel(logging.INFO)
