"""The listener that needs no CA: /NAME/path goes to that vendor's url + /path, byte for byte.

A `Caller` is an employee's connection, and a `Line` is one to a vendor. For one request and its
answer, a `Trip` joins the two. All run in the event loop's callbacks, with no task or stream
between, which is why a request costs so little. llhttp parses, and bodies are framed afresh.
"""

import asyncio

from dye4ai_proxy.gateway.base_url.caller import Caller, Switchboard
from dye4ai_proxy.gateway.base_url.routes import Route
from dye4ai_proxy.gateway.gate import Gate


class BaseUrl:
    def __init__(self, gate: Gate) -> None:
        self._board = Switchboard(gate)
        self._server: asyncio.Server | None = None

    def use(self, gate: Gate) -> None:
        self._board.gate = gate
        self._board.routes = {
            name.encode(): Route(gate.network.way(name, vendor.url))
            for name, vendor in gate.config.vendors.items()
        }

    async def open(self) -> None:
        self._server = await asyncio.get_running_loop().create_server(
            lambda: Caller(self._board), *self._board.gate.config.proxy.base_url_listen
        )

    async def close(self) -> None:
        self._board.closing = True
        if self._server:
            self._server.close()

    @property
    def is_busy(self) -> bool:
        return any(caller.is_busy for caller in self._board.callers)
