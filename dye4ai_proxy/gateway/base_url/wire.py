"""The few bytes of HTTP/1.1 that the relay writes itself."""

import json
from collections.abc import Iterable
from http import HTTPStatus

from dye4ai_proxy.conversation import Headers

type Fields = list[tuple[bytes, bytes]]

MAX_HEAD_BYTES = 2**20

CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
CLOSE = b"Connection: close\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
LAST_CHUNK = b"0\r\n\r\n"

_FRAMING = {b"content-length", b"transfer-encoding"}
_HOP_BY_HOP = frozenset(
    b"connection keep-alive te trailer upgrade proxy-authorization proxy-connection host expect"
    .split()
)  # fmt: skip


def lines(fields: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"".join([b"%b: %b\r\n" % field for field in fields])


def end_to_end(fields: Fields, headers: Headers) -> bytes:
    """Return the lines of those fields that a proxy passes on."""
    dropped = _HOP_BY_HOP
    if (named := headers.get("connection", "keep-alive")) != "keep-alive":
        # Stripped of its length, a body would pass for the next request on a shared connection.
        dropped |= set(named.lower().encode("latin-1").replace(b",", b" ").split()) - _FRAMING
    return lines([field for field in fields if field[0].lower() not in dropped])


def chunk(piece: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(piece), piece)


def refusal(status: int, message: str) -> tuple[bytes, Fields, bytes]:
    """Return a reason, fields and a body that SDKs show as an error."""
    error = {"type": "gateway_error", "message": f"Dye4AI gateway: {message}"}
    body = json.dumps({"error": error}).encode()
    fields = [(b"Content-Type", b"application/json"), (b"Content-Length", b"%d" % len(body))]
    return HTTPStatus(status).phrase.encode(), fields, body
