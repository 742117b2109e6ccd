"""Runs the daemon inside a stock mitmdump. `addons/dye4ai.py` loads this."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mitmproxy import addonmanager, ctx

from dye4ai_proxy.config import Config
from dye4ai_proxy.daemon import daemon
from dye4ai_proxy.errors import Dye4AIError
from dye4ai_proxy.gateway.addon import ParentLogin, Relay
from dye4ai_proxy.gateway.proxy import listen, mitmproxy_options
from dye4ai_proxy.gateway.tap import Tap
from dye4ai_proxy.home import Home
from dye4ai_proxy.vendor.network import parent_login


class Dye4AI:
    def __init__(self) -> None:
        self._home = Home.locate()
        self._task: asyncio.Task[None] | None = None
        self.addons: list[Relay | ParentLogin] = []

    def load(self, loader: addonmanager.Loader) -> None:
        try:
            config = self._home.config()
            options, login = mitmproxy_options(self._home, config), parent_login(config)
        except Dye4AIError as error:
            # Without our options, mitmdump would go on to decrypt every host.
            sys.exit(f"Error: {error}")
        self._relay = Relay(config.proxy)
        self.addons = [self._relay, ParentLogin(login)]
        # mitmdump prints each URL unless told not to, and Gemini's may hold a key.
        ctx.options.update_known(**options, flow_detail=0)
        logging.getLogger("apscheduler").setLevel(logging.WARNING)

    def running(self) -> None:
        self._task = self._task or asyncio.create_task(self._run())

    def done(self) -> None:
        if self._task:
            self._task.cancel()

    async def _run(self) -> None:
        try:
            async with daemon(self._home, self._attach):
                await asyncio.Event().wait()
        except Dye4AIError as error:
            sys.exit(f"Error: {error}")

    @asynccontextmanager
    async def _attach(self, home: Home, config: Config, tap: Tap) -> AsyncIterator[None]:
        self._relay.tap = tap
        # mitmdump opens its port before it loads a script. Unless told which, it moves to ours.
        if not any(map(ctx.options.has_changed, ("mode", "listen_host", "listen_port"))):
            await listen(ctx.master, config.proxy)
        yield
