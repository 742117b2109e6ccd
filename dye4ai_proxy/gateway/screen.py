"""Decides, from its bytes alone, whether a conversation may be followed and forked."""

from collections.abc import Sequence

from dye4ai_proxy.config import DyeSettings
from dye4ai_proxy.conversation import Exchange, Headers, Request, Skip, Skipped
from dye4ai_proxy.dialects import recognise
from dye4ai_proxy.dialects.base import Dialect, Opening, Thread
from dye4ai_proxy.verdict.flags import shows_cache

MAX_REQUEST_BYTES = 4 * 2**20


def dialect_of(method: str, request: Request) -> Dialect:
    if is_websocket(request.headers):
        raise Skipped(Skip.WEBSOCKET)
    if method != "POST" or not (dialect := recognise(request.path)):
        raise Skipped(Skip.UNKNOWN_ENDPOINT)
    return dialect


def is_websocket(headers: Headers) -> bool:
    return headers.get("upgrade", "").lower() == "websocket"


def opening_of(dialect: Dialect, request: Request, *, whole: bool = True) -> Opening:
    if not whole or len(request.body) > MAX_REQUEST_BYTES:
        raise Skipped(Skip.TOO_LARGE)
    return dialect.opening(request)


def screen(dialect: Dialect, exchanges: Sequence[Exchange], settings: DyeSettings) -> Thread:
    """Return the history for a fork, or raise Skipped."""
    thread = dialect.fork(exchanges)
    # A cached answer's question never reached the vendor, and a fork would take it there.
    if any(shows_cache(exchange.response.headers) for exchange in exchanges):
        raise Skipped(Skip.CACHED)
    if thread.tokens > settings.max_history_tokens:
        raise Skipped(Skip.TOO_LONG)
    if any(pattern.search(thread.text) for pattern in settings.exclude_text):
        raise Skipped(Skip.EXCLUDED_TEXT)
    return thread
