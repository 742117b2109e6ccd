"""Running a server: its socket, a port that cannot be had, and the signal to stop."""

import asyncio
import os
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from dye4ai_proxy.config import Address
from dye4ai_proxy.errors import ConfigError

if TYPE_CHECKING:
    from aiohttp import web


def cannot_listen(address: Address, setting: str, why: str) -> ConfigError:
    return ConfigError(
        f"Cannot listen on {address}: {why}.",
        mend=f"Stop the program that holds that port, or choose another with {setting}.",
    )


def bind(address: Address, setting: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        raise cannot_listen(address, setting, os.strerror(error.errno or 0).lower()) from None


def free_addresses(count: int) -> list[Address]:
    """Return loopback ports that are free now, for a process that is about to start."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [Address(*listener.getsockname()) for listener in held]


def check_free(address: Address, setting: str) -> None:
    bind(address, setting).close()


def listens(address: Address) -> bool:
    with suppress(OSError), socket.create_connection(address.from_here, timeout=2):
        return True
    return False


@asynccontextmanager
async def serve_app(
    app: web.Application, address: Address, setting: str, *, tls: Any = None, **options: Any
) -> AsyncIterator[Address]:
    """Serve `app`, and yield where. There is no access log, as a URL may hold a key."""
    from aiohttp import web

    with bind(address, setting) as listener:
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2, **options)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, ssl_context=tls, backlog=2048).start()
            yield Address(*listener.getsockname()[:2])
        finally:
            await runner.cleanup()


async def until_signalled() -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await stop.wait()
