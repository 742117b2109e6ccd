"""The mitmproxy addon. It translates mitmproxy's types, and leaves every decision to the tap."""

import logging

from mitmproxy import connection, http, tls
from mitmproxy.proxy.mode_specs import TransparentMode

from dye4ai_proxy.config import Origin, ProxySettings
from dye4ai_proxy.conversation import Request, Skip, header_map
from dye4ai_proxy.dialects import recognise
from dye4ai_proxy.gateway.screen import MAX_REQUEST_BYTES
from dye4ai_proxy.gateway.tap import Tap, Watch, fails_open
from dye4ai_proxy.vendor.network import PARENT_LOGIN

_WATCH = "dye4ai"

log = logging.getLogger(__name__)


class Relay:
    """Streams every answer to the employee, and shows it to the tap, once there is one."""

    def __init__(self, settings: ProxySettings) -> None:
        self._settings = settings
        self.tap: Tap | None = None

    def client_connected(self, client: connection.Client) -> None:
        reached_at = client.sockname[0]
        if isinstance(client.proxy_mode, TransparentMode):
            # There, mitmproxy has put the client's destination in place of our own address.
            reached_at = client.proxy_mode.custom_listen_host or "0.0.0.0"
        if not self._settings.admits(client.peername[0], reached_at):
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


class ParentLogin:
    """Logs in to the upstream proxy. mitmproxy's own addon also sends the login down tunnels."""

    def __init__(self, login: str | None) -> None:
        self._login = {"Proxy-Authorization": login} if login else {}
        self._refused = False

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        flow.request.headers.update(self._login)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        # Only a plain request that names its host in full is handed to the parent as it is.
        if flow.request.scheme == "http" and flow.request.authority and flow.server_conn.via:
            flow.request.headers.update(self._login)

    def error(self, flow: http.HTTPFlow) -> None:
        if flow.error and "CONNECT request: 407" in flow.error.msg and not self._refused:
            self._refused = True
            log.error("The upstream proxy wants a login. %s", PARENT_LOGIN)


def _origin(flow: http.HTTPFlow) -> Origin:
    """Name the server that the bytes really go to, whatever a Host header claims."""
    host = flow.request.host
    if isinstance(flow.client_conn.proxy_mode, TransparentMode):
        # The vendor's certificate was checked against this name.
        host = flow.client_conn.sni or host
    return Origin(flow.request.scheme, host.lower(), flow.request.port)
