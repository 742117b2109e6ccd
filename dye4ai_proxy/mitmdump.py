"""Runs the daemon inside a stock mitmdump. `addons/dye4ai.py` loads this."""

import asyncio
import logging
import sys
from collections.abc import Awaitable

from mitmproxy import addonmanager, ctx

from dye4ai_proxy.daemon.service import Service, check_ports
from dye4ai_proxy.errors import Dye4AIError
from dye4ai_proxy.gateway.proxy import Proxy, mitmproxy_options
from dye4ai_proxy.home import Home


class Dye4AI:
    def __init__(self) -> None:
        self._home = Home.locate()
        self._task: asyncio.Task[None] | None = None

    def load(self, loader: addonmanager.Loader) -> None:
        # mitmdump opens its port before it loads a script. Unless told which, it moves to ours.
        told = any(map(ctx.options.has_changed, ("mode", "listen_host", "listen_port")))
        try:
            self._config = self._home.config()
            options = mitmproxy_options(self._home, self._config)
            check_ports(self._config, ["base_url_listen", *["listen"] * (not told)])
        except Dye4AIError as error:
            # Without our options, mitmdump would go on to decrypt every host.
            sys.exit(f"Error: {error}")
        self._proxy = Proxy(self._home, ctx.master, on_our_ports=not told)
        self.addons = self._proxy.addons
        # mitmdump prints each URL unless told not to, and Gemini's may hold a key.
        ctx.options.update_known(**options, flow_detail=0)
        logging.getLogger("apscheduler").setLevel(logging.WARNING)

    def running(self) -> None:
        self._task = self._task or asyncio.create_task(self._run())

    def done(self) -> Awaitable[object] | None:
        """mitmdump awaits this as it stops. When it reloads a script, it refuses a coroutine."""
        if not self._task:
            return None
        self._task.cancel()
        return asyncio.gather(self._task, return_exceptions=True)

    async def _run(self) -> None:
        try:
            async with Service.running(self._home, self._config, self._proxy) as service:
                await service.open_admin(lambda: service.reload(self._home.config()))
                await asyncio.Event().wait()
        except Dye4AIError as error:
            sys.exit(f"Error: {error}")
