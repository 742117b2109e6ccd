"""Wires the scheduler, the tap and the listeners into one running service."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from dye4ai_proxy.admin import admin_app
from dye4ai_proxy.campaign.auditor import Auditor
from dye4ai_proxy.campaign.scheduler import Scheduler
from dye4ai_proxy.capture.recorder import Recorder
from dye4ai_proxy.capture.vault import Vault
from dye4ai_proxy.config import Config
from dye4ai_proxy.gateway.base_url import base_url_listener
from dye4ai_proxy.gateway.tap import Tap
from dye4ai_proxy.home import Home
from dye4ai_proxy.listening import serve_app

log = logging.getLogger(__name__)

type Proxy = Callable[[Home, Config, Tap], AbstractAsyncContextManager[None]]
"""Connects a mitmproxy to the tap: our embedded one, or the mitmdump that loaded us."""


@asynccontextmanager
async def daemon(home: Home, proxy: Proxy | None) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        auditor = await stack.enter_async_context(Auditor.open(home))
        stack.enter_context(home.serving())
        settings = auditor.config.proxy
        scheduler = Scheduler(auditor)
        tap = Tap(auditor, scheduler)
        recorder = Recorder(Vault(home), tap, auditor.config.dye)
        await auditor.campaigns()
        await recorder.record()
        if proxy:
            await stack.enter_async_context(proxy(home, auditor.config, tap))
            await stack.enter_async_context(base_url_listener(auditor.config, auditor.network, tap))
        chores = tap.sweep, tap.save_counts, recorder.record
        await stack.enter_async_context(scheduler.running(*chores))
        admin = await stack.enter_async_context(
            serve_app(admin_app(), settings.admin_listen, "proxy.admin_listen")
        )
        log.info("Ready. Health is at http://%s/healthz", admin)
        yield
