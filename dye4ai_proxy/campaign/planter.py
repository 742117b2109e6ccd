"""Carries a dye to the vendor, in a fork of a finished conversation or on its own."""

import asyncio
import random
from collections import defaultdict
from dataclasses import dataclass, field

from dye4ai_proxy.campaign import recording
from dye4ai_proxy.campaign.lease import holding
from dye4ai_proxy.conversation import Flag, Skip, Skipped, Turn
from dye4ai_proxy.dialects.base import Thread
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import Ledger, plants, requests
from dye4ai_proxy.record.facts import Planted
from dye4ai_proxy.record.plan import Campaign
from dye4ai_proxy.record.plants import turns_mac
from dye4ai_proxy.vendor.accounts import Account
from dye4ai_proxy.vendor.client import Client

PLANTS_AT_ONCE = 6


@dataclass(repr=False)
class _Sent:
    """A plant, as far as it has gone."""

    campaign: Campaign
    number: int
    model: str
    ours: list[Turn] = field(default_factory=list)
    agreed: list[bool] = field(default_factory=list)

    @property
    def errand(self) -> requests.Errand:
        return requests.Errand(self.campaign.id, "plant", self.number)


class Planter:
    def __init__(self, ledger: Ledger, keys: Keys, client: Client, gap_seconds: float) -> None:
        self._ledger = ledger
        self._keys = keys
        self._client = client
        self._gap_seconds = gap_seconds
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(PLANTS_AT_ONCE))

    async def plant(
        self, campaign: Campaign, account: Account, thread: Thread, conversation: str | None
    ) -> None:
        """Append one plant to `thread`, or raise Skipped with the reason that there is none."""
        async with self._slots[campaign.id]:
            number = await self._claim(campaign, thread, conversation)
            sent = _Sent(campaign, number, thread.model)
            try:
                async with holding(self._ledger, "plants", campaign.id, number):
                    problem = await self._converse(sent, account, thread)
            except Skipped as halt:
                await self._record(sent, f"A plant was stopped midway: {halt.reason}.")
                raise
            await self._record(sent, problem)
        if problem:
            raise Skipped(Skip.PLANT_FAILED)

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

    async def _converse(self, sent: _Sent, account: Account, thread: Thread) -> str | None:
        """Play the plant's script to its end, or return the problem that stopped it."""
        dye = sent.campaign.dye
        script = dye.plant(sent.number)
        turns = list(next(script))
        sent.ours += turns
        while True:
            outcome = await self._client.ask(account, thread, turns, sent.errand)
            if outcome.problem:
                return outcome.problem
            if Flag.CACHE in outcome.answer.flags:
                return "A cache answered, so the plant never reached the vendor."
            reply = (outcome.answer.text or "").strip()
            try:
                more = script.send(agreed := dye.agrees(sent.number, reply))
            except StopIteration:
                return None
            if not reply:
                return "The vendor's answer was empty, so the plant could not go on."
            turns += [Turn("assistant", reply), *more]
            sent.ours += more
            sent.agreed.append(agreed)

    async def _record(self, sent: _Sent, problem: str | None) -> None:
        planted = Planted(
            sent.number,
            sent.model.encode(errors="replace").decode()[:300],
            answered=not problem,
            attempts=await self._ledger.read(requests.attempts, sent.errand),
            agreed=tuple(sent.agreed),
            turns_mac=turns_mac(sent.campaign, sent.ours),
        )
        await self._ledger.write(recording.plant, self._keys, sent.campaign.id, planted, problem)
