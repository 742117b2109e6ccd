"""Wires together all that one reading of the settings makes. A reload starts a new shift."""

from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Self

from dye4ai_proxy.admin.sentinel import Sentinel
from dye4ai_proxy.admin.web import Desk
from dye4ai_proxy.campaign.auditor import Auditor
from dye4ai_proxy.campaign.scheduler import Scheduler
from dye4ai_proxy.capture.recorder import Recorder
from dye4ai_proxy.capture.vault import Vault
from dye4ai_proxy.config import Config
from dye4ai_proxy.gateway.gate import Gate
from dye4ai_proxy.gateway.tap import Tap
from dye4ai_proxy.home import Home
from dye4ai_proxy.ledger import Ledger
from dye4ai_proxy.ledger.location import source


@dataclass(frozen=True)
class Shift:
    gate: Gate
    desk: Desk
    sentinel: Sentinel
    _scheduler: Scheduler
    _recorder: Recorder
    _stack: AsyncExitStack

    @classmethod
    async def prepare(cls, home: Home, config: Config) -> Self:
        """Check all that can be checked, and start nothing. The ledger need not be there."""
        async with AsyncExitStack() as stack:
            auditor = await stack.enter_async_context(Auditor.open(home, config))
            scheduler = Scheduler(auditor)
            tap = Tap(auditor, scheduler)
            login = home.keychain.login(config.proxy.login_env, "proxy.login_env")
            admin_login = home.keychain.login(config.proxy.admin_login_env, "proxy.admin_login_env")
            ledger = await stack.enter_async_context(Ledger.open(source(home, config)))
            return cls(
                Gate(config, tap, auditor.network, login),
                Desk(auditor, ledger, tap, admin_login),
                Sentinel(auditor),
                scheduler,
                Recorder(Vault(home), tap, config.dye),
                stack.pop_all(),
            )

    async def start(self, *, leads: bool) -> None:
        chores = [self.gate.tap.sweep, self.gate.tap.save_counts, self._recorder.record]
        if leads:
            chores += self.sentinel.chores
        await self._stack.enter_async_context(self._scheduler.running(*chores))

    async def end(self) -> None:
        await self._stack.aclose()
