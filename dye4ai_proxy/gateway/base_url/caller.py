"""One employee's connection. It reads requests, and sends them on their trips in turn."""

import asyncio
import re
import time
from collections import deque
from dataclasses import dataclass, field
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from dye4ai_proxy.conversation import header_map
from dye4ai_proxy.gateway.base_url import wire
from dye4ai_proxy.gateway.base_url.routes import Route
from dye4ai_proxy.gateway.base_url.trip import Trip
from dye4ai_proxy.gateway.gate import IDLE_SECONDS, OPAQUE_IDLE_SECONDS, Gate
from dye4ai_proxy.gateway.screen import is_websocket
from dye4ai_proxy.vendor.way import TIMED_OUT

_PATH = re.compile(rb"/([^/?]*)/?(.*)", re.DOTALL)


@dataclass
class Switchboard:
    """What all callers share."""

    gate: Gate
    routes: dict[bytes, Route] = field(default_factory=dict)
    callers: set[Caller] = field(default_factory=set)
    closing: bool = False


class Caller(asyncio.Protocol):
    def __init__(self, board: Switchboard) -> None:
        self.board = board
        self.congested = False
        self._parser: HttpRequestParser | None = HttpRequestParser(self)
        """None once no further request will be read."""
        self._trips: deque[Trip] = deque()
        self._incoming: Trip | None = None
        self._url = self._to_read_again = b""
        self._fields: wire.Fields = []
        self._head_bytes = 0
        self._admitted_by: Gate | None = None
        self._paused = self._starting = False
        self._active_at = time.monotonic()

    @property
    def is_busy(self) -> bool:
        quiet = time.monotonic() - self._active_at
        if self._trips:
            return not self._trips[0].spliced or quiet < OPAQUE_IDLE_SECONDS
        return quiet < IDLE_SECONDS or self._transport.get_write_buffer_size() > 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.address: str = (transport.get_extra_info("peername") or ("0.0.0.0",))[0]
        self.board.callers.add(self)
        self._mind_silence()

    def connection_lost(self, exc: Exception | None) -> None:
        self.board.callers.discard(self)
        self._timer.cancel()
        self._hang_up()

    def data_received(self, data: bytes) -> None:
        self._active_at = time.monotonic()
        if self._parser:
            self._read(self._parser, data)
        elif self._trips and self._trips[0].spliced:
            self._trips[0].send(data)
        if self._trips:
            self._trips[0].flush()
            self.throttle()

    def pause_writing(self) -> None:
        self.congested = True
        if self._trips and (line := self._trips[0].line):
            line.transport.pause_reading()
        self.throttle()

    def resume_writing(self) -> None:
        self.congested, self._active_at = False, time.monotonic()
        if self._trips and (line := self._trips[0].line):
            line.transport.resume_reading()
        self.throttle()

    def write(self, data: bytes) -> None:
        self._active_at = time.monotonic()
        if not self._transport.is_closing():
            self._transport.write(data)

    def throttle(self) -> None:
        """Read no faster than the vendor takes requests, or the caller takes refusals."""
        trips = self._trips
        pause = (len(trips) > 1 or trips[0].is_congested) if trips else self.congested
        if pause != self._paused and not self._transport.is_closing():
            self._paused = pause
            (self._transport.pause_reading if pause else self._transport.resume_reading)()

    def go_on(self) -> None:
        """The oldest trip has ended."""
        if not self._trips or self._trips.popleft().is_last:
            self._hang_up()
            self._transport.close()
        elif self._trips and not self._starting:
            # A loop, since a run of refusals would otherwise call back here without end.
            self._starting, started = True, None
            while self._trips and self._trips[0] is not started:
                (started := self._trips[0]).start()
                started.flush()
            self._starting = False
        self.throttle()

    def on_message_begin(self) -> None:
        self._url, self._fields = b"", []

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name, value))

    def on_headers_complete(self) -> None:
        if not (parser := self._parser):
            return
        method, headers, self._head_bytes = parser.get_method(), header_map(self._fields), 0
        if parser.should_upgrade() and "upgrade" in headers and not is_websocket(headers):
            # Java offers h2c on any request, and the parser then skips its body.
            kept = wire.lines(one for one in self._fields if one[0].lower() != b"upgrade")
            self._to_read_again = b"%b %b HTTP/1.1\r\n%b\r\n" % (method, self._url, kept)
            return
        trip = self._incoming = Trip(self, method, headers)
        trip.speaks_chunks = parser.get_http_version() == "1.1"
        trip.is_last = parser.should_upgrade() or not (
            trip.speaks_chunks and parser.should_keep_alive()
        )
        path = _PATH.fullmatch(self._url)
        if not self._is_admitted():
            trip.refusal = 403, "This client is not in proxy.allow."
        elif not self.board.gate.knows(headers.get("proxy-authorization", "")):
            trip.refusal = 407, "Send the gateway's login in a Proxy-Authorization header."
        elif path and (route := self.board.routes.get(path[1])):
            trip.aim(route, b"/" + path[2], self._fields)
        else:
            names = ", ".join(self.board.gate.config.vendors) or "none yet"
            trip.refusal = 404, f"Start the path with a vendor's name. Listed: {names}."
        self._enqueue(trip)

    def on_body(self, piece: bytes) -> None:
        self._head_bytes = 0
        if self._incoming:
            self._incoming.send(piece)

    def on_message_complete(self) -> None:
        if trip := self._incoming:
            self._incoming = None
            trip.end_request()

    def _read(self, parser: HttpRequestParser, data: bytes) -> None:
        self._head_bytes += len(data)
        try:
            parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            head, self._to_read_again, self._parser = self._to_read_again, b"", None
            if head:
                self._parser = parser = HttpRequestParser(self)
                self._read(parser, head + data[upgrade.args[0] :])
        except HttpParserError:
            self._give_up(400, "The request is not valid HTTP/1.1.")
        else:
            if self._head_bytes > wire.MAX_HEAD_BYTES:
                self._give_up(431, "The request's headers are over 1 MiB.")

    def _give_up(self, status: int, message: str) -> None:
        self._parser = None
        if not self._incoming and not self._transport.is_closing():
            trip = Trip(self, b"", {})
            trip.refusal, trip.is_last = (status, message), True
            self._enqueue(trip)
        else:
            self._hang_up()
            self._transport.close()

    def _enqueue(self, trip: Trip) -> None:
        self._trips.append(trip)
        if len(self._trips) == 1:
            trip.start()

    def _is_admitted(self) -> bool:
        if self._admitted_by is not (gate := self.board.gate):
            settings = gate.config.proxy
            if not settings.admits(self.address, settings.base_url_listen.host):
                return False
            self._admitted_by = gate
        return True

    def _mind_silence(self) -> None:
        left = self._active_at + self.board.gate.config.proxy.silence_seconds - time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(max(left, 1), self._mind_silence)
        if left > 0:
            return
        if self._trips and not self.congested:
            self._trips[0].refuse(504, TIMED_OUT)
        else:
            self._transport.abort()

    def _hang_up(self) -> None:
        self._parser = self._incoming = None
        while self._trips:
            self._trips.pop().drop()
