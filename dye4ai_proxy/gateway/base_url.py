"""The listener that needs no CA: /NAME/path goes to that vendor's url + /path, byte for byte."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, suppress

import aiohttp
from aiohttp import web

from dye4ai_proxy.config import Address, Config
from dye4ai_proxy.conversation import Request, header_map
from dye4ai_proxy.gateway.screen import MAX_REQUEST_BYTES, is_websocket
from dye4ai_proxy.gateway.tap import Tap, Watch
from dye4ai_proxy.listening import serve_app
from dye4ai_proxy.vendor.network import Network, explain

type Fields = list[tuple[str, str]]
type Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse

_ROUTE = re.compile(r"/([^/?]*)(.*)", re.DOTALL)
_HOP_BY_HOP = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"),
    *("proxy-authorization", "proxy-connection", "host", "expect"),
}
_ADDED_BY_AIOHTTP = ("Server", "Date", "Content-Type")
_UNSENT = web.ResponseKey("unsent", list)


def base_url_listener(
    config: Config, network: Network, tap: Tap
) -> AbstractAsyncContextManager[Address]:
    app = web.Application(handler_args={"max_line_size": 2**16, "max_field_size": 2**16})
    app.router.add_route("*", "/{path:(?s:.*)}", _Relay(config, network, tap).handle)
    app.on_response_prepare.append(_add_nothing)
    return serve_app(
        app,
        config.proxy.base_url_listen,
        "proxy.base_url_listen",
        auto_decompress=False,
        handler_cancellation=True,
    )


class _Relay:
    def __init__(self, config: Config, network: Network, tap: Tap) -> None:
        self._config = config
        self._network = network
        self._tap = tap

    async def handle(self, request: web.Request) -> web.StreamResponse:
        client = request.remote or ""
        if not self._config.proxy.admits(client, self._config.proxy.base_url_listen.host):
            return _refusal(403, "This client is not in proxy.allow.")
        route = _ROUTE.fullmatch(request.raw_path)
        if not route or route[1] not in self._config.vendors:
            names = ", ".join(self._config.vendors) or "none yet"
            return _refusal(404, f"Start the path with a vendor's name. Listed: {names}.")
        vendor, target = route[1], "/" + route[2].removeprefix("/")
        start = await _read_start(request)
        whole = request.content.at_eof()
        copy = Request(target, header_map(request.raw_headers), start)
        origin = self._config.vendors[vendor].url
        watch = self._tap.watch(origin, client, request.method, copy, whole=whole)
        fields = _end_to_end(request.headers.items())
        try:
            if is_websocket(copy):
                return await self._relay_socket(request, vendor, target, fields)
            body = (start or None) if whole else _whole_body(start, request)
            async with self._network.request(
                vendor, request.method, origin, target, fields, body
            ) as reply:
                return await _relay_reply(request, reply, watch)
        except aiohttp.WSServerHandshakeError as refused:
            return _refusal(refused.status, "The vendor refused the WebSocket.")
        except (aiohttp.ClientError, TimeoutError) as error:
            return _refusal(504 if isinstance(error, TimeoutError) else 502, explain(error))
        finally:
            if watch:
                watch.close()

    async def _relay_socket(
        self, request: web.Request, vendor: str, target: str, fields: Fields
    ) -> web.WebSocketResponse:
        origin = self._config.vendors[vendor].url
        offered = request.headers.get("sec-websocket-protocol", "").replace(",", " ").split()
        fields = [field for field in fields if not field[0].lower().startswith("sec-websocket-")]
        async with self._network.socket(vendor, origin, target, fields, offered) as theirs:
            chosen = [theirs.protocol] if theirs.protocol else []
            ours = web.WebSocketResponse(protocols=chosen, max_msg_size=0, compress=False)
            await ours.prepare(request)
            await asyncio.gather(_pump(ours, theirs), _pump(theirs, ours))
        return ours


async def _read_start(request: web.Request) -> bytes:
    """Read the body, or just more of it than the tap would."""
    start = bytearray()
    while len(start) <= MAX_REQUEST_BYTES and (chunk := await request.content.readany()):
        start += chunk
    return bytes(start)


async def _whole_body(start: bytes, request: web.Request) -> AsyncIterator[bytes]:
    yield start
    async for chunk in request.content.iter_any():
        yield chunk


async def _relay_reply(
    request: web.Request, reply: aiohttp.ClientResponse, watch: Watch | None
) -> web.StreamResponse:
    fields = _end_to_end(reply.headers.items())
    response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=fields)
    response[_UNSENT] = [name for name in _ADDED_BY_AIOHTTP if name not in reply.headers]
    if watch:
        watch.respond(reply.status, header_map(reply.raw_headers))
    try:
        await response.prepare(request)
        async for chunk in reply.content.iter_any():
            await response.write(watch.relay(chunk) if watch else chunk)
    except (aiohttp.ClientError, OSError):
        # To return alone would end the body properly, and make a cut answer look whole.
        if request.transport:
            request.transport.close()
    return response


async def _pump(source: Socket, sink: Socket) -> None:
    with suppress(ConnectionError):
        while True:
            message = await source.receive()
            if message.type is aiohttp.WSMsgType.TEXT:
                await sink.send_str(message.data)
            elif message.type is aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
            else:
                # Only a close that the other side sent is passed on as a proper one.
                sent = message.type is aiohttp.WSMsgType.CLOSE
                code = (message.data or 1000) if sent else aiohttp.WSCloseCode.INTERNAL_ERROR
                await sink.close(code=code, message=(message.extra or "").encode())
                return


def _end_to_end(fields: Iterable[tuple[str, str]]) -> Fields:
    listed = list(fields)
    named = ",".join(value.lower() for name, value in listed if name.lower() == "connection")
    dropped = _HOP_BY_HOP.union(named.replace(",", " ").split())
    return [(name, value) for name, value in listed if name.lower() not in dropped]


async def _add_nothing(_: web.Request, response: web.StreamResponse) -> None:
    for name in response.get(_UNSENT, ()):
        response.headers.popall(name, None)


def _refusal(status: int, message: str) -> web.Response:
    error = {"type": "gateway_error", "message": f"Dye4AI gateway: {message}"}
    return web.json_response({"error": error}, status=status)
