"""Inflates a capped copy of a compressed body."""

import zlib
from collections.abc import Callable
from compression import zstd

import brotli

from dye4ai_proxy.conversation import Request, Response, Skip, Skipped

MAX_INFLATED_BYTES = 16 * 2**20

_LIMIT = MAX_INFLATED_BYTES + 1
_MAX_CODINGS = 2


def inflate(message: Request | Response) -> bytes:
    """Return the plain body, or as much of it as arrived."""
    body = message.body
    codings = message.headers.get("content-encoding", "").lower().replace(",", " ").split()
    if len(codings) > _MAX_CODINGS or not _INFLATERS.keys() >= set(codings):
        raise Skipped(Skip.UNKNOWN_ENCODING)
    for coding in reversed(codings):
        try:
            body = _INFLATERS[coding](body)
        except zlib.error, brotli.error, zstd.ZstdError:
            raise Skipped(Skip.MALFORMED) from None
        if len(body) > MAX_INFLATED_BYTES:
            raise Skipped(Skip.TOO_LARGE)
    return body


type _Frame = Callable[[], zstd.ZstdDecompressor | zlib._Decompress]


def _frames(body: bytes, new_frame: _Frame) -> bytes:
    """A stream may be one frame, or one for each event."""
    plain = bytearray()
    frame = new_frame()
    # Small slices keep this linear: each frame's end copies the rest of its slice.
    for start in range(0, len(body), 4096):
        piece = body[start : start + 4096]
        while piece and len(plain) < _LIMIT:
            plain += frame.decompress(piece, _LIMIT - len(plain))
            piece = frame.unused_data
            if frame.eof:
                frame = new_frame()
    return bytes(plain)


def _deflate(body: bytes) -> bytes:
    # The name means zlib's framing, but some servers send the bare stream.
    framed = body[:1] and body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
    return _frames(body, lambda: zlib.decompressobj(15 if framed else -15))


def _gzip(body: bytes) -> bytes:
    return _frames(body, lambda: zlib.decompressobj(31))


_INFLATERS: dict[str, Callable[[bytes], bytes]] = {
    "identity": lambda body: body,
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": lambda body: brotli.Decompressor().process(body, output_buffer_limit=_LIMIT),
    "zstd": lambda body: _frames(body, zstd.ZstdDecompressor),
}
