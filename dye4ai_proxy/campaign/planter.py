"""Carries a dye to the vendor, in a fork of a finished conversation or on its own."""

import asyncio
import logging
import random
from collections import defaultdict

from dye4ai_proxy.campaign.lease import holding
from dye4ai_proxy.campaign.plan import Campaign
from dye4ai_proxy.conversation import Flag, Skip, Skipped, Turn
from dye4ai_proxy.dialects.base import Thread
from dye4ai_proxy.ledger import Ledger, plants
from dye4ai_proxy.ledger.requests import Errand
from dye4ai_proxy.vendor.accounts import Account
from dye4ai_proxy.vendor.client import Client

PLANTS_AT_ONCE = 6

log = logging.getLogger(__name__)


class Planter:
    def __init__(self, ledger: Ledger, client: Client, gap_seconds: float) -> None:
        self._ledger = ledger
        self._client = client
        self._gap_seconds = gap_seconds
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(PLANTS_AT_ONCE))

    async def plant(
        self, campaign: Campaign, account: Account, thread: Thread, conversation: str | None
    ) -> None:
        """Append one plant to `thread`, or raise Skipped with the reason that there is none."""
        async with self._slots[campaign.id]:
            number = await self._claim(campaign, thread, conversation)
            try:
                async with holding(self._ledger, "plants", campaign.id, number):
                    problem = await self._converse(campaign, number, account, thread)
            except Skipped as halt:
                problem = f"A plant was stopped midway: {halt.reason}."
                await self._ledger.write(plants.finish, campaign.id, number, problem)
                raise
            await self._ledger.write(plants.finish, campaign.id, number, problem)
        if problem:
            log.warning("%s: plant %d failed. %s", campaign.id, number, problem)
            raise Skipped(Skip.PLANT_FAILED)
        log.info("%s: plant %d was answered", campaign.id, number)

    async def _claim(self, campaign: Campaign, thread: Thread, conversation: str | None) -> int:
        while True:
            number = await self._ledger.write(
                plants.claim,
                campaign.id,
                conversation=conversation,
                model=thread.model,
                target=campaign.plan.plants,
                gap=self._gap_seconds * random.uniform(0.5, 1.5),
                worker=self._ledger.worker,
            )
            if number:
                return number
            await asyncio.sleep(0.25)

    async def _converse(
        self, campaign: Campaign, number: int, account: Account, thread: Thread
    ) -> str | None:
        """Play the plant's script to its end, or return the problem that stopped it."""
        script = campaign.dye.plant(number)
        turns = next(script)
        while True:
            errand = Errand(campaign.id, "plant", number)
            outcome = await self._client.ask(account, thread, turns, errand)
            if outcome.problem:
                return outcome.problem
            if Flag.CACHE in outcome.answer.flags:
                return "A cache answered, so the plant never reached the vendor."
            reply = (outcome.answer.text or "").strip()
            try:
                turns = [*turns, Turn("assistant", reply), *script.send(reply)]
            except StopIteration:
                return None
            if not reply:
                return "The vendor's answer was empty, so the plant could not go on."
