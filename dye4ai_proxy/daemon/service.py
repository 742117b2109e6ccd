"""One worker's life: it opens its listeners, takes new settings, and drains."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Self

from dye4ai_proxy.admin.web import admin_app
from dye4ai_proxy.config import Config
from dye4ai_proxy.daemon.shift import Shift
from dye4ai_proxy.errors import ConfigError
from dye4ai_proxy.gateway.base_url import BaseUrl
from dye4ai_proxy.gateway.gate import Listener
from dye4ai_proxy.home import Home
from dye4ai_proxy.listening import check_free, serve_app

TRAFFIC_PORTS = ("listen", "base_url_listen", "transparent_listen")
_FIXED = (*TRAFFIC_PORTS, "admin_listen", "upstream", "workers")

log = logging.getLogger(__name__)


class Service:
    def __init__(self, home: Home, shift: Shift, proxy: Listener | None, *, leads: bool) -> None:
        self._home = home
        self._shift = shift
        self._listeners = [proxy, BaseUrl(shift.gate)] if proxy else []
        self._leads = leads
        self._admin = AsyncExitStack()

    @classmethod
    @asynccontextmanager
    async def running(
        cls, home: Home, config: Config, proxy: Listener | None, *, leads: bool = True
    ) -> AsyncIterator[Self]:
        """Of several workers, the one that `leads` raises the alerts."""
        service = cls(home, await Shift.prepare(home, config), proxy, leads=leads)
        try:
            with home.serving():
                service._hand_over(service._shift)
                await service._shift.start(leads=leads)
                for listener in service._listeners:
                    await listener.open()
                yield service
        finally:
            await service._close()
            await service._shift.end()

    async def open_admin(self, reload: Callable[[], Awaitable[None]]) -> None:
        """Call this last, so that any answer from the admin port means ready."""
        app = admin_app(lambda: self._shift.desk, reload)
        address = self._shift.gate.config.proxy.admin_listen
        await self._admin.enter_async_context(serve_app(app, address, "proxy.admin_listen"))
        log.info("Ready. The dashboard is at http://%s/", address.from_here)

    async def reload(self, config: Config) -> None:
        """Take new settings whole, or raise and keep the old. No live stream notices."""
        old = self._shift
        for name in _FIXED:
            if getattr(config.proxy, name) != getattr(old.gate.config.proxy, name):
                raise ConfigError(
                    f"proxy.{name} cannot change while the daemon runs.", mend="Restart it."
                )
        new = await Shift.prepare(self._home, config)
        try:
            self._hand_over(new)
        except BaseException:
            await new.end()
            raise
        self._shift = new
        await new.start(leads=self._leads)
        await old.end()

    async def drain(self) -> None:
        await self._close()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._shift.gate.config.proxy.drain_seconds):
                while any(listener.is_busy for listener in self._listeners):  # noqa: ASYNC110
                    await asyncio.sleep(0.1)

    def _hand_over(self, shift: Shift) -> None:
        # The proxy comes first, since it alone can refuse.
        for listener in self._listeners:
            listener.use(shift.gate)

    async def _close(self) -> None:
        for listener in self._listeners:
            await listener.close()
        await self._admin.aclose()


def check_ports(config: Config, names: Sequence[str]) -> None:
    """mitmproxy only logs a taken port, and workers would share one with another daemon's."""
    for name in names:
        if address := getattr(config.proxy, name):
            check_free(address, f"proxy.{name}")
