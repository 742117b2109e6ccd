"""Splits a streamed body into its events. A last event that never ended is left out."""

import codecs
import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from dye4ai_proxy.conversation import Json, Skip, Skipped
from dye4ai_proxy.dialects.shapes import refuse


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


def whole_json(body: bytes) -> Any:
    refuse(Skip.CUT, not body.rstrip().endswith((b"}", b"]")))
    return json.loads(body)


def json_lines(body: bytes) -> list[Json]:
    """Read NDJSON, or one document over many lines."""
    lines = [line for line in body.splitlines() if line.strip()]
    if lines and not lines[0].rstrip().endswith(b"}"):
        return [whole_json(body)]
    documents = [json.loads(line) for line in lines[:-1]]
    with suppress(ValueError):
        documents += [json.loads(line) for line in lines[-1:]]
    return documents


def aws_events(body: bytes) -> Iterator[Event]:
    """Read Amazon's binary event stream, and check each frame's CRC."""
    from botocore.eventstream import EventStreamBuffer, ParserError

    frames = EventStreamBuffer()
    try:
        # Small slices keep this linear: the buffer copies its rest after each frame.
        for start in range(0, len(body), 4096):
            frames.add_data(body[start : start + 4096])
            for frame in frames:
                refuse(Skip.ERROR, frame.headers.get(":message-type", "event") != "event")
                yield Event(frame.headers[":event-type"].encode(), frame.payload)
    except ParserError, struct.error:
        raise Skipped(Skip.MALFORMED) from None
