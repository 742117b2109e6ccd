"""The mitmproxy addon. It translates mitmproxy's types, and leaves every decision to the tap."""

from mitmproxy import connection, http, tls
from mitmproxy.proxy.mode_specs import TransparentMode

from dye4ai_proxy.config import Origin, ProxySettings
from dye4ai_proxy.conversation import Request, Skip, header_map
from dye4ai_proxy.dialects import recognise
from dye4ai_proxy.gateway.tap import MAX_REQUEST_BYTES, Tap, Watch, fails_open

_WATCH = "dye4ai"


class Relay:
    """Streams every answer to the employee, and shows it to the tap, once there is one."""

    def __init__(self, settings: ProxySettings) -> None:
        self._settings = settings
        self.tap: Tap | None = None

    def client_connected(self, client: connection.Client) -> None:
        if not self._settings.admits(client.peername[0]):
            client.error = "Not in proxy.allow."

    @fails_open
    def tls_failed_client(self, data: tls.TlsData) -> None:
        if self.tap and (address := data.context.server.address):
            host = data.context.client.sni or address[0]
            self.tap.count(Origin("https", host.lower(), address[1]), Skip.CA_NOT_TRUSTED)

    @fails_open
    def requestheaders(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        size = request.headers.get("content-length", "")
        small = not size.isdecimal() or int(size) <= MAX_REQUEST_BYTES
        request.stream = not (small and recognise(request.path.partition("?")[0]))

    @fails_open
    def request(self, flow: http.HTTPFlow) -> None:
        if self.tap and self.tap.covers(origin := _origin(flow)):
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
            watch: Watch | None = flow.metadata.get(_WATCH)
            if watch:
                watch.respond(response.status_code, header_map(response.headers.fields))
                response.stream = watch.relay

    def response(self, flow: http.HTTPFlow) -> None:
        if watch := flow.metadata.pop(_WATCH, None):
            watch.close()

    error = response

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
