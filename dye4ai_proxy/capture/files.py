"""Reads HAR files and mitmproxy dumps, one entry at a time."""

import codecs
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import ijson

from dye4ai_proxy.conversation import Exchange, Json, Request, Response, Skipped, header_map
from dye4ai_proxy.dialects.codings import inflate
from dye4ai_proxy.dialects.shapes import without
from dye4ai_proxy.errors import InputError

_SHAPE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, AssertionError, RecursionError)


class Entry(NamedTuple):
    method: str
    exchange: Exchange


@dataclass(frozen=True)
class Broken:
    why: str


def read_capture(path: Path) -> Iterator[Entry | Broken]:
    """Yield every exchange in order. Raise InputError where the file itself cannot be read on."""
    with path.open("rb") as file:
        if file.peek(3).startswith(codecs.BOM_UTF8):
            file.read(3)
        start = file.peek(1).lstrip()[:1]
        if start == b"{":
            yield from _har(path, file)
        elif start.isdigit():
            yield from _dump(path, file)
        else:
            raise InputError(
                f"{path} is neither a HAR file in UTF-8 nor a mitmproxy dump.",
                mend="Export a HAR from a browser or proxy, or record with `mitmdump -w FILE`.",
            )


def _har(path: Path, file: BufferedReader) -> Iterator[Entry | Broken]:
    count = 0
    try:
        for count, entry in enumerate(ijson.items(file, "log.entries.item", buf_size=2**20), 1):  # noqa: B007
            try:
                yield _har_entry(entry)
            except KeyError as missing:
                yield Broken(f"it has no {missing}")
            except _SHAPE_ERRORS:
                yield Broken("a field has the wrong type, or a body is not valid base64")
        if not count:
            file.seek(0)
            if b'"entries"' not in file.read(2**20):
                raise InputError(f"{path} has no log.entries.", mend="Give a HAR file.")
    except ijson.JSONError, UnicodeDecodeError:
        raise _cut_short(path, count) from None


def _har_entry(entry: Json) -> Entry:
    request, response = entry["request"], entry["response"]
    url = urlsplit(request["url"].strip())
    target = f"{url.path}?{url.query}" if url.query else url.path
    sent = Request(target, _har_headers(request), _har_body(request.get("postData")))
    got = Response(int(response["status"]), _har_headers(response), _har_body(response["content"]))
    return Entry(request["method"].upper(), Exchange(_as_recorded(sent), _as_recorded(got)))


def _har_headers(message: Json) -> dict[str, str]:
    fields = message.get("headers") or ()
    return header_map((one["name"].encode(), str(one["value"]).encode()) for one in fields)


def _har_body(content: Json | None) -> bytes:
    text: str = (content or {}).get("text") or ""
    if content and content.get("encoding") == "base64":
        return b64decode("".join(text.split()), validate=True)
    return text.encode()


def _as_recorded[M: (Request, Response)](message: M) -> M:
    """HAR keeps the Content-Encoding header of a body that it has inflated; a few tools do not."""
    try:
        if inflate(message):
            return message
    except Skipped:
        pass
    return replace(message, headers=without(message.headers, "content-encoding"))


def _dump(path: Path, file: BufferedReader) -> Iterator[Entry | Broken]:
    from mitmproxy import flow, http
    from mitmproxy.io import compat, tnetstring

    count = 0
    while file.peek(1):
        try:
            state: Any = tnetstring.load(file)
        except (*_SHAPE_ERRORS, MemoryError):
            raise _cut_short(path, count) from None
        try:
            one = flow.Flow.from_state(compat.migrate_flow(state))
            if not isinstance(one, http.HTTPFlow):
                continue
            sent, got = one.request, one.response or http.Response.make(0)
            request = Request(sent.path, header_map(sent.headers.fields), sent.raw_content or b"")
            headers = header_map(got.headers.fields)
            response = Response(got.status_code, headers, got.raw_content or b"")
            yield Entry(sent.method, Exchange(request, response))
        except _SHAPE_ERRORS:
            yield Broken("it is not a flow that this mitmproxy can read")
        count += 1


def _cut_short(path: Path, index: int) -> InputError:
    return InputError(
        f"{path} is cut short or damaged at entry {index}, and nothing after that can be read.",
        mend="Export it again.",
    )
