"""Decides, from its bytes alone, whether a finished conversation may be forked."""

from collections.abc import Sequence

from dye4ai_proxy.config import DyeSettings
from dye4ai_proxy.conversation import Exchange, Skip, Skipped
from dye4ai_proxy.dialects.base import Dialect, Thread
from dye4ai_proxy.vendor.signals import cache_signs


def screen(dialect: Dialect, exchanges: Sequence[Exchange], settings: DyeSettings) -> Thread:
    """Return the history for a fork, or raise Skipped."""
    thread = dialect.fork(exchanges)
    # A cached answer's question never reached the vendor, and a fork would take it there.
    if any(cache_signs(exchange.response.headers) for exchange in exchanges):
        raise Skipped(Skip.CACHED)
    if thread.tokens > settings.max_history_tokens:
        raise Skipped(Skip.TOO_LONG)
    return thread
