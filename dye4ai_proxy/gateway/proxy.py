"""The listener that is a mitmproxy: one that we embed, or the mitmdump that loaded us."""

import re
import time
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from mitmproxy.addons.core import Core
from mitmproxy.addons.disable_h2c import DisableH2C
from mitmproxy.addons.next_layer import NextLayer
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig
from mitmproxy.master import Master
from mitmproxy.options import Options

from dye4ai_proxy.config import Address, Config
from dye4ai_proxy.gateway.addon import Relay
from dye4ai_proxy.gateway.ca import Authority, as_network, decrypted_hosts
from dye4ai_proxy.gateway.doors import Door, ParentLogin
from dye4ai_proxy.gateway.gate import IDLE_SECONDS, OPAQUE_IDLE_SECONDS, Gate
from dye4ai_proxy.gateway.screen import MAX_REQUEST_BYTES
from dye4ai_proxy.home import Home, write_file
from dye4ai_proxy.listening import cannot_listen
from dye4ai_proxy.vendor.roots import extra_roots, public_roots

_NO_HOST = "(?!)"


class Proxy:
    def __init__(self, home: Home, master: Master, *, on_our_ports: bool = True) -> None:
        self._home = home
        self._master = master
        self._on_our_ports = on_our_ports
        self._door, self._relay, self._parent = Door(), Relay(), ParentLogin()
        self.addons = [self._door, self._relay, self._parent]

    @classmethod
    async def embedded(cls, home: Home) -> Self:
        """Run mitmproxy with only the addons that a relay needs."""
        # With no CA of ours in its folder, mitmproxy would make one.
        Authority.load(home)
        master = Master(Options(confdir=str(home.tls_folder), mode=[]))
        proxy = cls(home, master)
        master.addons.add(Core(), DisableH2C(), Proxyserver(), NextLayer(), TlsConfig())
        master.addons.add(*proxy.addons)
        await master.running()
        return proxy

    def use(self, gate: Gate) -> None:
        self._master.options.update(**mitmproxy_options(self._home, gate.config))
        self._door.gate, self._relay.tap, self._settings = gate, gate.tap, gate.config.proxy
        login = gate.network.parent_login
        self._parent.fields = {"Proxy-Authorization": login.header} if login else {}

    async def open(self) -> None:
        if not self._on_our_ports:
            return
        listen, parent = self._settings.listen, self._settings.upstream
        kind = f"upstream:{parent.scheme}://{Address(*parent[1:])}" if parent else "regular"
        modes = [f"{kind}@{listen.host}:{listen.port}"]
        if transparent := self._settings.transparent_listen:
            modes.append(f"transparent@{transparent.host}:{transparent.port}")
        self._master.options.update(mode=modes)
        if not await self._server.setup_servers():
            raise cannot_listen(listen, "proxy.listen", "it was just taken")

    async def close(self) -> None:
        self._relay.closing = True
        await self._server.servers.update([])

    @property
    def is_busy(self) -> bool:
        for client, handler in self._server.connections.items():
            flows = self._relay.live.get(client)
            patience = OPAQUE_IDLE_SECONDS if flows is None else IDLE_SECONDS
            if flows or time.time() - handler.timeout_watchdog.last_activity < patience:
                return True
        return False

    @property
    def _server(self) -> Any:
        return self._master.addons.get("proxyserver")


def mitmproxy_options(home: Home, config: Config) -> dict[str, Any]:
    """Write the certificates that mitmproxy needs, and return its options, less where to listen."""
    origins = {vendor.url for vendor in config.vendors.values()}
    hosts = decrypted_hosts(config)
    # Our own leaves: mitmproxy's would also name addresses that the CA may not vouch for. Each name
    # has its own, so that a client with an older ca.pem still reaches the vendors that it covers.
    addresses = [host for host in hosts if as_network(host)]
    groups = [[host] for host in hosts if host not in addresses] + [addresses] * bool(addresses)
    authority = Authority.load(home)
    leaves = [
        _keep(home, "leaf", authority.pem + repr(group).encode(), authority.issue(group))
        for group in groups
    ]
    extra = "".join(extra_roots(home, config, name) for name in config.vendors)
    roots = (public_roots() + extra).encode()
    return {
        "confdir": str(home.tls_folder),
        "certs": [f"*={leaf}" for leaf in leaves],
        "upstream_cert": False,
        # An empty list would decrypt everything.
        "allow_hosts": [rf"^{re.escape(o.host)}:{o.port}$" for o in origins] or [_NO_HOST],
        "ssl_insecure": False,
        "ssl_verify_upstream_trusted_ca": str(_keep(home, "roots", roots, roots)),
        "stream_large_bodies": str(MAX_REQUEST_BYTES),
        "tcp_timeout": config.proxy.silence_seconds,
    }


def _keep(home: Home, kind: str, identity: bytes, content: bytes) -> Path:
    """mitmproxy remembers a file by its path, so each has its identity in its name."""
    file = home.tls_folder / f"{kind}-{sha256(identity).hexdigest()[:16]}.pem"
    try:
        write_file(file, content)
    except OSError:
        # On a full disk, the last start's file still lets traffic flow.
        if not file.exists():
            raise
    return file
