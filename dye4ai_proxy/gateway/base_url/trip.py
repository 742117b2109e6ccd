"""One request on its way to a vendor, and its answer on the way back."""

import asyncio
from typing import TYPE_CHECKING

from dye4ai_proxy.conversation import Headers, Request, header_map
from dye4ai_proxy.gateway.base_url import wire
from dye4ai_proxy.gateway.base_url.line import Line
from dye4ai_proxy.gateway.base_url.routes import NoLine, Route
from dye4ai_proxy.gateway.gate import CHALLENGE
from dye4ai_proxy.gateway.screen import MAX_REQUEST_BYTES, is_websocket
from dye4ai_proxy.gateway.tap import Watch
from dye4ai_proxy.vendor.way import BROKE_OFF

if TYPE_CHECKING:
    from dye4ai_proxy.gateway.base_url.caller import Caller

MAX_BACKLOG_BYTES = 2**20


class Trip:
    """With no route, it answers with its `refusal`, and the request goes nowhere."""

    def __init__(self, caller: Caller, method: bytes, headers: Headers) -> None:
        self._caller = caller
        self._method = method
        self._headers = headers
        self._route: Route | None = None
        self._target = b""
        self.refusal = 500, ""
        self.line: Line | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._watch: Watch | None = None
        self._outbound: list[bytes] = []
        self._inbound: list[bytes] = []
        self._copy: list[bytes] = []
        self._size = 0
        self._chunks_out = "transfer-encoding" in headers
        self._chunks_in = self._sent = self._answered = self._over = False
        self.is_last = False
        """Whether the caller's connection ends with this answer."""
        self.speaks_chunks = True
        self.spliced = False

    def aim(self, route: Route, target: bytes, fields: wire.Fields) -> None:
        self._route, self._target = route, target
        upgrade = wire.UPGRADE if is_websocket(self._headers) else b""
        passed = wire.end_to_end(fields, self._headers)
        parts = self._method, route.prefix, target, route.fields, passed, upgrade
        self._outbound.append(b"%b %b%b HTTP/1.1\r\n%b%b%b\r\n" % parts)

    def start(self) -> None:
        if self.speaks_chunks and self._headers.get("expect", "").lower() == "100-continue":
            self._caller.write(wire.CONTINUE)
        if not self._route:
            self.refuse(*self.refusal)
        elif line := self._route.take():
            self._hold(line)
        else:
            self._connecting = asyncio.create_task(self._connect(self._route))

    @property
    def is_congested(self) -> bool:
        return self.line.congested if self.line else self._size > MAX_BACKLOG_BYTES

    # The request, as it comes from the caller.

    def send(self, piece: bytes) -> None:
        if not self._over:
            self._outbound.append(wire.chunk(piece) if self._chunks_out else piece)
            self._size += len(piece)
            if self._size <= MAX_REQUEST_BYTES:
                self._copy.append(piece)

    def end_request(self) -> None:
        if self._over or not self._route:
            return
        if self._chunks_out:
            self._outbound.append(wire.LAST_CHUNK)
        self._sent = True
        self.flush()
        request = Request(self._target.decode("latin-1"), self._headers, b"".join(self._copy))
        self._copy.clear()
        self._watch = self._caller.board.gate.tap.watch(
            self._route.origin,
            self._caller.address,
            self._method.decode(),
            request,
            whole=self._size <= MAX_REQUEST_BYTES,
        )

    def flush(self) -> None:
        if self.line and self._outbound and not self.line.transport.is_closing():
            outbound, self._outbound = self._outbound, []
            self.line.transport.write(b"".join(outbound))

    # The answer, as it comes from the line.

    def respond(self, status: int, reason: bytes, fields: wire.Fields, headers: Headers) -> None:
        self._answered, self.spliced = True, status == 101
        self.is_last |= self._caller.board.closing
        added = wire.UPGRADE if self.spliced else wire.CLOSE if self.is_last else b""
        has_body = not (self.spliced or status in (204, 304) or self._method == b"HEAD")
        if not self.speaks_chunks:
            fields = [field for field in fields if field[0].lower() != b"transfer-encoding"]
        elif has_body and "content-length" not in headers:
            self._chunks_in = True
            added += b"" if "transfer-encoding" in headers else wire.CHUNKED
        passed = wire.end_to_end(fields, headers)
        self._inbound.append(b"HTTP/1.1 %d %b\r\n%b%b\r\n" % (status, reason, passed, added))
        if self._watch:
            self._watch.respond(status, headers)

    def relay(self, piece: bytes) -> None:
        self._inbound.append(wire.chunk(piece) if self._chunks_in else piece)
        if self._watch:
            self._watch.relay(piece)

    def deliver(self) -> None:
        inbound, self._inbound = self._inbound, []
        self._caller.write(b"".join(inbound))

    def finish(self) -> None:
        if self._chunks_in:
            self._inbound.append(wire.LAST_CHUNK)
        self.deliver()
        self.drop(whole=True)
        self._caller.go_on()

    def break_off(self) -> None:
        self.refuse(502, BROKE_OFF)

    def refuse(self, status: int, message: str) -> None:
        """Answer in the vendor's place. If its answer has begun, cut that short for all to see."""
        self.drop()
        if self._answered:
            self._chunks_in, self.is_last = False, True
        else:
            reason, fields, body = wire.refusal(status, message)
            fields += [(CHALLENGE[0].encode(), CHALLENGE[1].encode())] * (status == 407)
            self.respond(status, reason, fields, header_map(fields))
            self.relay(body * (self._method != b"HEAD"))
        self.finish()

    def throttle(self) -> None:
        self._caller.throttle()

    def drop(self, *, whole: bool = False) -> None:
        """Let go of the line and the tap. Only after a `whole` exchange is the line used again."""
        self._over = True
        if self._connecting:
            self._connecting.cancel()
        if line := self.line:
            self.line = line.holder = None
            if whole and self._sent and self._route and line.reusable and not line.congested:
                if self._caller.congested:
                    line.transport.resume_reading()
                self._route.rest(line)
            else:
                line.transport.abort()
        if watch := self._watch:
            self._watch = None
            watch.close()

    async def _connect(self, route: Route) -> None:
        try:
            line = await route.connect()
        except NoLine as failure:
            self._connecting = None
            self.refuse(*failure.args)
            return
        self._connecting = None
        if line.transport.is_closing():
            self.break_off()
        else:
            self._hold(line)
            self.flush()
            self.throttle()

    def _hold(self, line: Line) -> None:
        self.line = line
        line.hold(self, head_only=self._method == b"HEAD")
        if self._caller.congested:
            line.transport.pause_reading()
