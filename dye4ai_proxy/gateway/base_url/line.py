"""One connection to a vendor. It reads answers, and tells each to whoever holds the line."""

import asyncio
from typing import Protocol, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from dye4ai_proxy.conversation import Headers, header_map
from dye4ai_proxy.gateway.base_url.wire import MAX_HEAD_BYTES, Fields


class Holder(Protocol):
    def respond(self, status: int, reason: bytes, fields: Fields, headers: Headers) -> None: ...

    def relay(self, piece: bytes) -> None: ...

    def deliver(self) -> None:
        """Pass on all that has come so far."""

    def finish(self) -> None: ...

    def break_off(self) -> None: ...

    def throttle(self) -> None:
        """Note that the line has become congested, or free."""


class Line(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.holder: Holder | None = None
        self.congested = False
        self.reusable = True
        self.rested_at = 0.0
        self._parser = HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(
            lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._reason = b""
        self._fields: Fields = []
        self._status = self._head_bytes = 0
        self._headless = self._ended = self._ends_at_close = self._spliced = False

    def hold(self, holder: Holder, *, head_only: bool) -> None:
        self.holder, self._headless = holder, head_only
        self._ended = self._ends_at_close = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.reusable = False
        if holder := self.holder:
            if self._ends_at_close and not exc:
                holder.finish()
            else:
                holder.break_off()

    def pause_writing(self) -> None:
        self._set_congested(True)

    def resume_writing(self) -> None:
        self._set_congested(False)

    def data_received(self, data: bytes) -> None:
        if not (holder := self.holder):
            self.transport.abort()
            return
        try:
            if self._spliced:
                holder.relay(data)
            else:
                self._head_bytes += len(data)
                self._parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            self._spliced = True
            holder.relay(data[upgrade.args[0] :])
        except HttpParserError:
            self.reusable = False
            self._head_bytes = MAX_HEAD_BYTES + 1
        # Only now: whatever follows an answer in these bytes must never reach the next holder.
        if self._ended:
            holder.finish()
        elif self._head_bytes > MAX_HEAD_BYTES:
            holder.break_off()
        else:
            holder.deliver()

    def on_message_begin(self) -> None:
        if self._ended:
            raise HttpParserError("an answer that nobody asked for")
        self._reason, self._fields = b"", []

    def on_status(self, reason: bytes) -> None:
        self._reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name, value))

    def on_headers_complete(self) -> None:
        status = self._status = self._parser.get_status_code()
        if self.holder and (status >= 200 or status == 101):
            headers = header_map(self._fields)
            framed = "content-length" in headers or "transfer-encoding" in headers
            self._head_bytes, self._ends_at_close = 0, not framed
            # The parser cannot be told that an answer to HEAD has no body.
            self._ended = self._headless
            self.reusable = self._parser.should_keep_alive() and not self._headless and status > 101
            self.holder.respond(status, self._reason, self._fields, headers)

    def on_body(self, piece: bytes) -> None:
        self._head_bytes = 0
        if self.holder and not self._headless:
            self.holder.relay(piece)

    def on_message_complete(self) -> None:
        self._ended = self._status >= 200

    def _set_congested(self, congested: bool) -> None:
        self.congested = congested
        if self.holder:
            self.holder.throttle()
