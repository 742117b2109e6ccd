"""Checks a set-up, and names the mend of each fault. It plants nothing and probes nothing."""

import os
from collections.abc import AsyncIterator

from dye4ai_proxy.doctor import clients, installation, vendors
from dye4ai_proxy.doctor.findings import Finding, failed
from dye4ai_proxy.errors import Dye4AIError
from dye4ai_proxy.home import Home


async def examine(home: Home, *, test_alert: bool) -> AsyncIterator[Finding]:
    try:
        config, _ = home.config(), home.keys()
    except Dye4AIError as error:
        yield failed("home", error)
        return
    yield Finding("home", "ok", f"The settings and keys in {home.root} can be read.")
    yield installation.authority(home, config)
    yield await installation.ledger(home, config)
    yield installation.daemon(home, config)
    for finding in (
        *installation.logins(home, config),
        *clients.proxy_variables(config, os.environ),
        *clients.trust(home, config, os.environ),
        *await vendors.examine(home, config),
        *installation.alerts(home, config, send=test_alert),
    ):
        yield finding
