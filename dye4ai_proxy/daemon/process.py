"""`dye4ai serve` as a process: its event loop, its signals, and its word to systemd."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

import uvloop

from dye4ai_proxy.config import Config
from dye4ai_proxy.daemon.service import TRAFFIC_PORTS, Service, check_ports
from dye4ai_proxy.daemon.workers import Workers, orders
from dye4ai_proxy.gateway.gate import Listener
from dye4ai_proxy.home import Home
from dye4ai_proxy.listening import until_signalled
from dye4ai_proxy.logs import describe

MAX_OPEN_FILES = 2**16

log = logging.getLogger(__name__)


class _Loop(uvloop.Loop):
    """mitmproxy has no option for how its ports are opened, so the loop decides."""

    shares_ports = False

    async def create_server(self, *args: Any, **options: Any) -> Any:
        if "sock" not in options:
            options |= {"reuse_port": self.shares_ports, "backlog": socket.SOMAXCONN}
        return await super().create_server(*args, **options)


def run(main: Coroutine[Any, Any, None]) -> None:
    # Each stream takes two, and many systems start a process with 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        most = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
    asyncio.run(main, loop_factory=_Loop)


async def lead(home: Home, *, relays: bool, json_logs: bool) -> None:
    """Be the first worker, which starts any others and holds the admin port."""
    settings = home.settings()
    config = Config.parse(settings, home.config_file)
    check_ports(config, (*TRAFFIC_PORTS * relays, "admin_listen"))
    others = (config.proxy.workers - 1) * relays
    _Loop.shares_ports = others > 0
    workers, turn = Workers(settings, json_logs=json_logs), asyncio.Lock()
    async with Service.running(home, config, await _proxy(home) if relays else None) as service:

        async def reload() -> None:
            async with turn:
                settings = home.settings()
                await service.reload(Config.parse(settings, home.config_file))
                await workers.reload(settings)
            log.info("Reloaded the settings")

        reloads: set[asyncio.Task[None]] = set()

        def on_hangup() -> None:
            reloads.add(task := asyncio.create_task(_logged(reload)))
            task.add_done_callback(reloads.remove)

        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, on_hangup)
        await workers.start(others)
        await service.open_admin(reload)
        _tell_systemd(b"READY=1")
        await _serve(lambda: asyncio.gather(service.drain(), workers.drain()))


async def follow(home: Home) -> None:
    """Be a further worker."""
    _Loop.shares_ports = True
    told = orders()
    config = Config.parse(await anext(told), home.config_file)
    async with Service.running(home, config, await _proxy(home), leads=False) as service:

        async def obey() -> None:
            async for settings in told:
                config = Config.parse(settings, home.config_file)
                await _logged(partial(service.reload, config))

        obeying = asyncio.create_task(obey())
        await _serve(service.drain)
        obeying.cancel()


async def _proxy(home: Home) -> Listener:
    from dye4ai_proxy.gateway.proxy import Proxy

    return await Proxy.embedded(home)


async def _serve(drain: Callable[[], Awaitable[object]]) -> None:
    # What has been loaded so far lives for good, so no collection need pause traffic to walk it.
    gc.collect()
    gc.freeze()
    await until_signalled()
    log.info("Stopping once live streams have ended. A second signal stops at once.")
    _tell_systemd(b"STOPPING=1")
    waits = [asyncio.ensure_future(drain()), asyncio.ensure_future(until_signalled())]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()


async def _logged(reload: Callable[[], Awaitable[None]]) -> None:
    try:
        await reload()
    except Exception as error:  # noqa: BLE001  (No bad reload may stop the traffic.)
        log.error("The old settings stay in force. %s", describe(error))


def _tell_systemd(message: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(message, "\0" + address[1:] if address[0] == "@" else address)
