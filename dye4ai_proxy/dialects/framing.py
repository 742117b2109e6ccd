"""Splits a streamed body into its events. A last event that never ended is left out."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple


class Event(NamedTuple):
    name: bytes
    data: bytes


def is_json(body: bytes) -> bool:
    """Tell one JSON document from a stream by its first byte, as servers mislabel both."""
    return re.match(rb"(?:\xef\xbb\xbf)?\s*[{\[]", body) is not None


def server_sent_events(body: bytes) -> Iterator[Event]:
    name = b""
    data: list[bytes] = []
    # On bytes, only CR, LF and CRLF end a line. On text, U+2028 and U+0085 would too.
    for line in body.removeprefix(codecs.BOM_UTF8).splitlines():
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.strip()
        elif not line:
            if any(data):
                yield Event(name, b"\n".join(data))
            name, data = b"", []
    # Some servers close without the last blank line. A whole line is then a whole event.
    if any(data) and (body.endswith((b"\n", b"\r")) or data == [b"[DONE]"]):
        yield Event(name, b"\n".join(data))
