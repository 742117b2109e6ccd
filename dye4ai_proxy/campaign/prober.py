"""Sends a look's probes, each in a fresh conversation. It is never given the secret."""

import asyncio
from itertools import groupby

from dye4ai_proxy.conversation import Flag
from dye4ai_proxy.dye.base import Recipe
from dye4ai_proxy.ledger import Ledger, looks, probes
from dye4ai_proxy.ledger.requests import Errand
from dye4ai_proxy.vendor.accounts import Account
from dye4ai_proxy.vendor.client import Client
from dye4ai_proxy.verdict.exact import word_masses

PROBES_AT_ONCE = 12
FAILURES_TO_GIVE_UP = 3
MAX_ANSWER_CHARACTERS = 20_000


class Prober:
    def __init__(self, ledger: Ledger, client: Client) -> None:
        self._ledger = ledger
        self._client = client

    async def send(
        self, campaign_id: str, look: looks.Planned, account: Account, recipe: Recipe
    ) -> str | None:
        """Send the probes that are still pending, and return the last problem met."""
        chained, words = recipe.chained, recipe.logprob_words
        rows = await self._ledger.read(probes.of_look, campaign_id, look.number)
        pending = [row for row in rows if row.state == "pending"]
        shown = await self._ledger.read(probes.last_item_asked, campaign_id) if chained else 0
        slots = asyncio.Semaphore(PROBES_AT_ONCE)
        problems: list[str] = []

        async def ask(row: probes.Row) -> bool:
            async with slots:
                errand = Errand(campaign_id, "probe", row.number)
                outcome = await self._client.probe(
                    account, look.model, row.prompt, errand, logprobs=bool(words)
                )
            text = (outcome.answer.text or "").strip()[:MAX_ANSWER_CHARACTERS]
            flags = outcome.answer.flags
            if outcome.answer.pending_tool_call:
                flags.add(Flag.TOOL)
            if row.item < shown and not row.decoy:
                flags.add(Flag.SHOWN)
            if outcome.problem or not text:
                problems.append(outcome.problem or "The vendor's answer was empty.")
            answer = None if outcome.problem else text or None
            masses = word_masses(outcome.answer.likeliest, words) if answer else None
            await self._ledger.write(probes.record, campaign_id, row.number, answer, flags, masses)
            return outcome.response is not None and outcome.response.status == 200

        # One at a time until the vendor answers: a dead key should not cost a whole look.
        while pending and not await ask(pending.pop(0)):
            if len(problems) == FAILURES_TO_GIVE_UP:
                return problems[-1]
        # In a chain, an item's answers must all be in before a probe shows it.
        for _, stage in groupby(pending, lambda row: (row.decoy, row.item) if chained else None):
            # On a pause or a spent budget, the probes in flight still finish and are recorded.
            for result in await asyncio.gather(*map(ask, stage), return_exceptions=True):
                if isinstance(result, BaseException):
                    raise result
        return problems[-1] if problems else None
