"""Opens lines to one vendor, and keeps the idle ones for a while."""

import asyncio
import ssl
import time
from collections import deque
from typing import cast

from dye4ai_proxy.config import Address
from dye4ai_proxy.gateway.base_url import wire
from dye4ai_proxy.gateway.base_url.line import Line
from dye4ai_proxy.vendor import way
from dye4ai_proxy.vendor.way import Way

REST_SECONDS = 4.0
"""Many servers drop an idle connection after five, and a request that meets that is lost."""


class NoLine(Exception):
    """Its arguments are the status and the message for the employee."""


class Route:
    def __init__(self, there: Way) -> None:
        self.origin = origin = there.origin
        self._way = there
        self._resting: deque[Line] = deque()
        self._sweep: asyncio.TimerHandle | None = None
        self.prefix = str(origin).encode() if there.parent and not there.tunnels else b""
        """What stands before a request's path."""
        self.fields = _lines([("Host", str(origin).partition("//")[2]), *there.added_fields])

    def take(self) -> Line | None:
        while self._resting:
            if _is_fresh(line := self._resting.pop()):
                return line
            line.transport.abort()
        return None

    def rest(self, line: Line) -> None:
        line.rested_at = time.time()
        self._resting.append(line)
        self._sweep = self._sweep or self._sweep_later()

    async def connect(self) -> Line:
        try:
            async with asyncio.timeout(way.CONNECT_SECONDS):
                return await self._connect()
        except TimeoutError:
            raise NoLine(504, way.TIMED_OUT) from None
        except ssl.SSLError:
            raise NoLine(502, way.UNTRUSTED) from None
        except OSError, UnicodeError:
            raise NoLine(502, way.PARENT_FAILED if self._way.parent else way.UNREACHABLE) from None

    async def _connect(self) -> Line:
        loop, there, line = asyncio.get_running_loop(), self._way, Line()
        hop, tunnel = there.parent or there.origin, _Tunnel()
        secure = hop.scheme == "https"
        transport, _ = await loop.create_connection(
            lambda: tunnel if there.tunnels else line,
            sock=await there.dial(),
            ssl=there.tls if secure else None,
            server_hostname=hop.host if secure else None,
        )
        if there.tunnels:
            try:
                await tunnel.open(there)
                inner = await loop.start_tls(
                    transport, line, there.tls, server_hostname=there.origin.host
                )
            except BaseException:
                transport.abort()
                raise
            line.connection_made(cast(asyncio.Transport, inner))
        return line

    def _sweep_later(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(REST_SECONDS, self._close_stale)

    def _close_stale(self) -> None:
        while self._resting and not _is_fresh(self._resting[0]):
            self._resting.popleft().transport.abort()
        self._sweep = self._sweep_later() if self._resting else None


class _Tunnel(asyncio.Protocol):
    """Asks the company's own proxy for a tunnel."""

    def __init__(self) -> None:
        self._reply = asyncio.StreamReader()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._reply.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._reply.feed_eof()

    async def open(self, there: Way) -> None:
        target = str(Address(there.origin.host, there.origin.port))
        fields = _lines([("Host", target), *there.login_field])
        self._transport.write(b"CONNECT %b HTTP/1.1\r\n%b\r\n" % (target.encode(), fields))
        try:
            status = (await self._reply.readuntil(b"\r\n\r\n"))[9:12]
        except EOFError, asyncio.LimitOverrunError:
            status = b""
        if status != b"200":
            raise NoLine(502, way.PARENT_WANTS_LOGIN if status == b"407" else way.PARENT_FAILED)


def _is_fresh(line: Line) -> bool:
    # By the wall clock, which alone counts the time that a laptop slept.
    rested = abs(time.time() - line.rested_at)
    return rested < REST_SECONDS and not line.transport.is_closing()


def _lines(fields: list[tuple[str, str]]) -> bytes:
    return wire.lines((name.encode(), value.encode()) for name, value in fields)
