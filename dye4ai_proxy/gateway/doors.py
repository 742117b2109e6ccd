"""The mitmproxy addons that decide who may pass, and that log in to the company's own proxy."""

import logging
from ipaddress import ip_network

from mitmproxy import connection, ctx, http
from mitmproxy.proxy.mode_specs import TransparentMode
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from dye4ai_proxy.config import LOOPBACK, within
from dye4ai_proxy.gateway.gate import CHALLENGE, Gate
from dye4ai_proxy.vendor.way import PARENT_WANTS_LOGIN

_LOCAL = (*LOOPBACK, ip_network("169.254.0.0/16"), ip_network("fe80::/10"))
_SMALL_BODY_BYTES = 2**16

log = logging.getLogger(__name__)


class Door:
    """Until it has a gate, it lets nobody in."""

    def __init__(self) -> None:
        self.gate: Gate | None = None
        self._logged_in: set[str] = set()

    def client_connected(self, client: connection.Client) -> None:
        reached_at = client.sockname[0]
        if isinstance(client.proxy_mode, TransparentMode):
            # There, mitmproxy has put the client's destination in place of our own address.
            reached_at = client.proxy_mode.custom_listen_host or "0.0.0.0"
            self._logged_in.add(client.id)
        if not (self.gate and self.gate.config.proxy.admits(client.peername[0], reached_at)):
            client.error = "Not in proxy.allow."

    def client_disconnected(self, client: connection.Client) -> None:
        self._logged_in.discard(client.id)

    def http_connect(self, flow: http.HTTPFlow) -> None:
        if self._lets_in(flow):
            self._logged_in.add(flow.client_conn.id)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if flow.client_conn.id not in self._logged_in and not self._lets_in(flow):
            # mitmproxy would hold a stranger's whole body in memory before it refused them.
            size = flow.request.headers.get("content-length", "0")
            if "transfer-encoding" in flow.request.headers or int(size) > _SMALL_BODY_BYTES:
                flow.kill()

    def server_connected(self, data: ServerConnectionHookData) -> None:
        """Keep other machines from what trusts this one: the dashboard, or a cloud's metadata."""
        client, server = data.client, data.server
        if not (self.gate and server.peername and server.address):
            return
        config = self.gate.config
        named = [config.proxy.upstream, *(vendor.url for vendor in config.vendors.values())]
        if (
            within(server.peername[0], _LOCAL)
            and not within(client.peername[0], LOOPBACK)
            and server.address not in [origin[1:] for origin in named if origin]
        ):
            handler = ctx.master.addons.get("proxyserver").connections[client.id]
            handler.transports[server].writer.close()

    def _lets_in(self, flow: http.HTTPFlow) -> bool:
        if self.gate and self.gate.knows(flow.request.headers.pop("proxy-authorization", "")):
            return True
        flow.response = http.Response.make(407, headers=dict([CHALLENGE]))
        return False


class ParentLogin:
    """Logs in to the upstream proxy. mitmproxy's own addon also sends the login down tunnels."""

    def __init__(self) -> None:
        self.fields: dict[str, str] = {}
        self._refused = False

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        flow.request.headers.update(self.fields)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        # Only a plain request that names its host in full is handed to the parent as it is.
        if flow.server_conn.via and flow.request.scheme == "http" and flow.request.authority:
            flow.request.headers.update(self.fields)

    def error(self, flow: http.HTTPFlow) -> None:
        if flow.error and "CONNECT request: 407" in flow.error.msg and not self._refused:
            self._refused = True
            log.error(PARENT_WANTS_LOGIN)
