"""A scripted vendor behind TLS, in a process of its own, that costs as little as it can.

It never parses a request. A body that asks for `paced-N-MS` gets N chunks, MS apart.
"""

import asyncio
import json
import re
import resource
import ssl
import sys
from functools import cache

import httptools
import uvloop

from dye4ai_simulator.chat import Completion, Prompt
from dye4ai_simulator.vendor.wire import wires

_HEAD = (
    b"HTTP/1.1 200 OK\r\nDate: Mon, 04 Jan 2027 00:00:00 GMT\r\nX-Request-Id: req_0123456789\r\n"
    b"X-Ratelimit-Limit-Requests: 10000\r\nX-Ratelimit-Remaining-Requests: 9999\r\n"
)


@cache
def answer(path):
    wire = next((one for one in wires() if re.fullmatch(one.endpoint, path.decode()[1:])), None)
    if not wire:
        return b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
    said = Completion("An ordinary answer of a few lines. " * 12, 500, 100, id="1")
    body = json.dumps(wire.plain(Prompt((), "chat-1"), said)).encode()
    fields = b"Content-Type: application/json\r\nContent-Length: %d\r\n" % len(body)
    return b"%b%b\r\n%b" % (_HEAD, fields, body)


@cache
def stream(count):
    said = Completion(" ".join(f"word{n}" for n in range(count - 3)), 500, count, id="1")
    events = wires()[0].stream(Prompt((), "chat-1"), said)
    return [re.sub(rb'"created": \d+', b'"created": 1', event) for event in events]


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.parser = transport, httptools.HttpRequestParser(self)

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.path, self.start = url, b""

    def on_body(self, piece):
        self.start += piece * (len(self.start) < 4096)

    def on_message_complete(self):
        if paced := re.search(rb"paced-(\d+)-(\d+)", self.start[:4096]):
            fields = b"Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
            self.transport.write(_HEAD + fields)
            self.pace(iter(stream(int(paced[1]))), int(paced[2]) / 1000)
        else:
            self.transport.write(answer(self.path))

    def pace(self, events, pause):
        if not self.transport.is_closing():
            event = next(events, b"")
            self.transport.write(b"%x\r\n%b\r\n" % (len(event), event))
            if event:
                asyncio.get_running_loop().call_later(pause, self.pace, events, pause)


def open_many_files():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


async def serve(port, leaf):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(leaf)
    await asyncio.get_running_loop().create_server(
        Connection, "127.0.0.1", int(port), ssl=tls, backlog=4096
    )
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
