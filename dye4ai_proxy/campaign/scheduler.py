"""Polls the ledger for due work. Due times live there, so they survive restarts and sleep."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable
from contextlib import asynccontextmanager
from functools import partial
from math import inf

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from dye4ai_proxy.campaign.auditor import Auditor
from dye4ai_proxy.campaign.opening import obstacle
from dye4ai_proxy.campaign.upkeep import Upkeep, interval
from dye4ai_proxy.conversation import Skip, Skipped
from dye4ai_proxy.dialects.base import Thread
from dye4ai_proxy.ledger import campaigns, requests, watched
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.logs import describe
from dye4ai_proxy.record.plan import Campaign
from dye4ai_proxy.vendor.accounts import Account

TICK_SECONDS = 0.5
GRACE_SECONDS = 3.0
REPEAT_FAULT_SECONDS = 600.0

log = logging.getLogger(__name__)

type Chore = Callable[[], Coroutine[None, None, None]]


class Scheduler:
    def __init__(self, auditor: Auditor) -> None:
        self._auditor = auditor
        self._upkeep = Upkeep(auditor)
        self._paused = False
        self._known: dict[str, Campaign] = {}
        self._last_poll_at = inf
        """At a start, too, the clock may have gone back."""
        self._watched: set[tuple[str, int]] = set()
        self._appending: dict[str, list[Campaign]] = {}
        self._marks: list[str] = []
        self._chores: dict[Hashable, asyncio.Task[None]] = {}
        self._faults: dict[str, float] = {}

    @asynccontextmanager
    async def running(self, *also: Chore) -> AsyncIterator[None]:
        """Start due work, and run each of `also`, on every tick."""

        async def tick() -> None:
            for chore in (self._poll, *also):
                self.spawn(chore, chore)

        await tick()
        # A database that does not answer must not keep the listeners from opening.
        await asyncio.wait(self._chores.values(), timeout=1)
        clock = AsyncIOScheduler(timezone="UTC")
        clock.add_job(tick, "interval", seconds=TICK_SECONDS, misfire_grace_time=None)
        clock.start()
        try:
            yield
        finally:
            clock.shutdown(wait=False)
            await self._wind_down()
            for chore in also:
                self.spawn(chore, chore)
            await self._wind_down()

    def spawn(self, name: Hashable, chore: Chore) -> None:
        """Run `chore` in the background, unless the last of that name still runs."""
        if name not in self._chores:
            task = self._chores[name] = asyncio.create_task(self._guarded(chore))
            task.add_done_callback(lambda _: self._chores.pop(name))

    def why_not(self, vendor: str) -> Skip | None:
        """Say why no conversation with `vendor` is wanted now, or None if one is."""
        if self._paused:
            return Skip.PAUSED
        if not self._auditor.config.dye.forks:
            return Skip.FORKS_FORBIDDEN
        if vendor not in self._appending:
            return Skip.NO_CAMPAIGN
        return None if self._appending[vendor] else Skip.TARGET_REACHED

    async def fork(self, account: Account, thread: Thread, conversation: str) -> None:
        """Give a finished conversation to the oldest campaign that is due, or raise Skipped."""
        # Someone may send a probe through the gateway. Dye after it would teach the wrong answer.
        if any(mark in thread.text for mark in self._marks):
            raise Skipped(Skip.HOLDS_DYE)
        reason = self.why_not(account.vendor)
        for campaign in [] if reason else self._appending[account.vendor]:
            try:
                return await self._auditor.planter.plant(campaign, account, thread, conversation)
            except Skipped as refusal:
                if (reason := refusal.reason) not in (Skip.NOT_DUE, Skip.TARGET_REACHED):
                    raise
        raise Skipped(reason or Skip.NO_CAMPAIGN)

    async def _poll(self) -> None:
        auditor = self._auditor
        appending: dict[str, list[Campaign]] = {}
        try:
            now, self._paused, begun, states = await auditor.ledger.read(_state)
            if begun != len(known := self._known):
                known = self._known = dict(await auditor.campaigns())
                self._marks = [mark for one in known.values() for mark in one.plan.recipe.marks]
            if now < self._last_poll_at - TICK_SECONDS:
                for state in states:
                    await self._pull_in(known[state.campaign_id])
            self._last_poll_at = now
            for state in states:
                campaign = known[state.campaign_id]
                if self._paused or obstacle(
                    campaign.plan.vendor, campaign.plan.url, auditor.config
                ):
                    continue
                wants_more = state.planted < campaign.plan.plants
                if campaign.plan.mode == "append":
                    wanting = appending.setdefault(campaign.plan.vendor, [])
                    wanting += [campaign] if wants_more else []
                elif wants_more and state.plant:
                    self.spawn(("plant", campaign.id), partial(auditor.plant_alone, campaign))
                if state.round:
                    self.spawn(
                        ("probe", campaign.id), partial(auditor.rounds.probe_if_due, campaign)
                    )
                if state.upkeep:
                    self.spawn(("upkeep", campaign.id), partial(self._upkeep.run_if_due, campaign))
                day = campaign.plan.vendor, int(now // requests.DAY)
                if day not in self._watched and not state.held_up:
                    self.spawn(day, partial(self._mark_watched, day))
        finally:
            # After a fault this is empty: with no ledger, nothing is planted.
            self._appending = appending

    async def _pull_in(self, campaign: Campaign) -> None:
        await self._auditor.ledger.write(
            campaigns.pull_in,
            campaign.id,
            plant=1.5 * self._auditor.config.dye.gap_seconds,
            round_=campaign.plan.probe_every_seconds,
            upkeep=interval(campaign.plan),
        )

    async def _mark_watched(self, day: tuple[str, int]) -> None:
        await self._auditor.ledger.write(watched.mark, *day)
        self._watched.add(day)

    async def _guarded(self, chore: Chore) -> None:
        try:
            await chore()
        except Exception as error:  # noqa: BLE001  (No fault here may reach the traffic.)
            # A fault that lasts would otherwise be logged on every tick.
            fault, now = describe(error), time.monotonic()
            if now >= self._faults.get(fault, now):
                self._faults[fault] = now + REPEAT_FAULT_SECONDS
                log.error("Background work failed: %s", fault)

    async def _wind_down(self) -> None:
        self._appending = {}
        if chores := list(self._chores.values()):
            await asyncio.wait(chores, timeout=GRACE_SECONDS)
        while chores := list(self._chores.values()):
            for chore in chores:
                chore.cancel()
            await asyncio.wait(chores)


def _state(db: Database) -> tuple[float, bool, int, list[campaigns.Due]]:
    return db.now(), campaigns.is_paused(db), campaigns.count_begun(db), campaigns.due(db)
