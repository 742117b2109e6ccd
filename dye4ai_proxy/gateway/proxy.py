"""mitmproxy's settings, and an embedded mitmproxy that runs under them."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mitmproxy.addons.core import Core
from mitmproxy.addons.disable_h2c import DisableH2C
from mitmproxy.addons.next_layer import NextLayer
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig
from mitmproxy.master import Master
from mitmproxy.options import Options

from dye4ai_proxy.config import Address, Config, ProxySettings
from dye4ai_proxy.gateway.addon import ParentLogin, Relay
from dye4ai_proxy.gateway.ca import Authority
from dye4ai_proxy.gateway.tap import Tap
from dye4ai_proxy.home import Home, write_file
from dye4ai_proxy.listening import cannot_listen, check_free
from dye4ai_proxy.vendor.network import extra_roots, parent_login, public_roots

_NO_HOST = "(?!)"


def mitmproxy_options(home: Home, config: Config) -> dict[str, Any]:
    """Write the certificates that mitmproxy needs, and return its options, less where to listen."""
    origins = {vendor.url for vendor in config.vendors.values()}
    hosts = sorted({origin.host for origin in origins if origin.scheme == "https"})
    # Our own leaf: mitmproxy's would also name addresses that the CA may not vouch for.
    leaf, roots = home.tls_folder / "leaf.pem", home.tls_folder / "vendor-roots.pem"
    write_file(leaf, Authority.load(home).issue(hosts or ["localhost"]))
    extra = "".join(extra_roots(home, config, name) for name in config.vendors)
    write_file(roots, (public_roots() + extra).encode())
    return {
        "confdir": str(home.tls_folder),
        "certs": [f"*={leaf}"],
        "upstream_cert": False,
        # An empty list would decrypt everything.
        "allow_hosts": [rf"^{re.escape(o.host)}:{o.port}$" for o in origins] or [_NO_HOST],
        "ssl_insecure": False,
        "ssl_verify_upstream_trusted_ca": str(roots),
        "tcp_timeout": config.proxy.silence_seconds,
    }


async def listen(master: Master, settings: ProxySettings) -> None:
    # mitmproxy only logs a taken port, in words meant for its own command line.
    check_free(settings.listen, "proxy.listen")
    parent = settings.upstream
    kind = (
        f"upstream:{parent.scheme}://{Address(parent.host, parent.port)}" if parent else "regular"
    )
    modes = [f"{kind}@{settings.listen.host}:{settings.listen.port}"]
    if transparent := settings.transparent_listen:
        check_free(transparent, "proxy.transparent_listen")
        modes.append(f"transparent@{transparent.host}:{transparent.port}")
    master.options.update(mode=modes)
    server = master.addons.get("proxyserver")
    await server.setup_servers()
    if not all(instance.is_running for instance in server.servers):
        raise cannot_listen(settings.listen, "proxy.listen", "it was just taken")


@asynccontextmanager
async def embedded_proxy(home: Home, config: Config, tap: Tap) -> AsyncIterator[None]:
    """Run mitmproxy with only the addons that a relay needs."""
    options = mitmproxy_options(home, config)
    master = Master(Options(confdir=options["confdir"]))
    server, relay = Proxyserver(), Relay(config.proxy)
    relay.tap = tap
    master.addons.add(Core(), DisableH2C(), server, NextLayer(), TlsConfig(), relay)
    master.addons.add(ParentLogin(parent_login(config)))
    master.options.update(**options)
    try:
        await listen(master, config.proxy)
        await master.running()
        yield
    finally:
        await server.servers.update([])
        await master.done()
