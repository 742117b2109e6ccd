"""The mitmproxy addon. It translates mitmproxy's types, and leaves every decision to the tap."""

from mitmproxy import connection, http, tls
from mitmproxy.proxy.mode_specs import TransparentMode

from dye4ai_proxy.config import Origin
from dye4ai_proxy.conversation import Request, Skip, header_map
from dye4ai_proxy.dialects import recognise
from dye4ai_proxy.gateway.screen import MAX_REQUEST_BYTES
from dye4ai_proxy.gateway.tap import Tap, Watch, fails_open

_WATCH = "dye4ai"


class Relay:
    """Streams every answer to the employee, and shows it to the tap, once there is one."""

    def __init__(self) -> None:
        self.tap: Tap | None = None
        self.closing = False
        self.live: dict[str, set[str]] = {}
        """The flows under way on each connection that is known to carry HTTP."""

    def client_disconnected(self, client: connection.Client) -> None:
        self.live.pop(client.id, None)

    @fails_open
    def tls_failed_client(self, data: tls.TlsData) -> None:
        if self.tap and (address := data.context.server.address):
            host = data.context.client.sni or address[0]
            self.tap.count(Origin("https", host.lower(), address[1]), Skip.CA_NOT_TRUSTED)

    @fails_open
    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if flow.response:
            return
        self.live.setdefault(flow.client_conn.id, set()).add(flow.id)
        request = flow.request
        size = request.headers.get("content-length", "")
        small = not size.isdecimal() or int(size) <= MAX_REQUEST_BYTES
        request.stream = not (small and recognise(request.path.partition("?")[0]))

    @fails_open
    def request(self, flow: http.HTTPFlow) -> None:
        if self.tap and not flow.response and self.tap.covers(origin := _origin(flow)):
            sent = flow.request
            flow.metadata[_WATCH] = self.tap.watch(
                origin,
                flow.client_conn.peername[0],
                sent.method,
                Request(sent.path, header_map(sent.headers.fields), sent.raw_content or b""),
                whole=not sent.stream,
            )

    @fails_open
    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if response := flow.response:
            response.stream = True
            if self.closing and response.is_http11 and response.status_code != 101:
                response.headers["connection"] = "close"
            watch: Watch | None = flow.metadata.get(_WATCH)
            if watch:
                watch.respond(response.status_code, header_map(response.headers.fields))
                response.stream = watch.relay

    def response(self, flow: http.HTTPFlow) -> None:
        self.live.get(flow.client_conn.id, set()).discard(flow.id)
        if watch := flow.metadata.pop(_WATCH, None):
            watch.close()

    error = response

    def websocket_start(self, flow: http.HTTPFlow) -> None:
        self.live.pop(flow.client_conn.id, None)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        # mitmproxy would keep every message for as long as the socket lives.
        if flow.websocket:
            del flow.websocket.messages[:-1]


def _origin(flow: http.HTTPFlow) -> Origin:
    """Name the server that the bytes really go to, whatever a Host header claims."""
    host = flow.request.host
    if isinstance(flow.client_conn.proxy_mode, TransparentMode):
        # The vendor's certificate was checked against this name.
        host = flow.client_conn.sni or host
    return Origin(flow.request.scheme, host.lower(), flow.request.port)
