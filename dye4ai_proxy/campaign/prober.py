"""Sends a look's probes, each in a fresh conversation. It is never given the secret."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from dye4ai_proxy.conversation import Flag, Skip, Skipped
from dye4ai_proxy.dye.base import Recipe
from dye4ai_proxy.ledger import Ledger, requests
from dye4ai_proxy.record import looks
from dye4ai_proxy.record.facts import Answered, Look
from dye4ai_proxy.record.looks import Slot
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

    async def require_online(self, account: Account) -> None:
        if not await self._client.reaches(account):
            raise Skipped(Skip.OFFLINE)

    async def send(
        self,
        campaign_id: str,
        look: Look,
        slots: Sequence[Slot],
        account: Account,
        recipe: Recipe,
        keep: Callable[[Answered], Awaitable[None]],
        *,
        patient: bool = False,
    ) -> str | None:
        """Give `keep` each answer as it comes, and return the last problem met.

        If `patient`, a lost network stops the look and does not count against it.
        """
        chained, words, pending = recipe.chained, recipe.logprob_words, list(slots)
        problems: list[str] = []

        async def ask(slot: Slot) -> bool:
            errand = requests.Errand(campaign_id, "probe", look.number, slot.place)
            outcome = await self._client.probe(
                account, look.model, slot.probe.prompt, errand, logprobs=bool(words)
            )
            if patient and not outcome.response:
                await self.require_online(account)
            attempts = await self._ledger.read(requests.attempts, errand)
            said = outcome.answer
            answer = Answered(look.number, slot.place, slot.probe.prompt, attempts)
            text = (said.text or "").strip()[:MAX_ANSWER_CHARACTERS]
            if outcome.problem or not text:
                problems.append(outcome.problem or "The vendor's answer was empty.")
            else:
                marks = said.flags - {Flag.CACHE} | (
                    {Flag.TOOL} if said.pending_tool_call else set()
                )
                masses = word_masses(said.likeliest, words)
                answer = replace(answer, text=text, likelihoods=masses, marks=tuple(sorted(marks)))
            await keep(replace(answer, flags=looks.flags(answer, slot)))
            return outcome.response is not None and outcome.response.status == 200

        async def work_off(stage: Iterator[Slot]) -> None:
            """Each is kept before the next leaves, so a crash repeats at most PROBES_AT_ONCE."""
            for slot in stage:
                await ask(slot)

        # One at a time until the vendor answers: a dead key should not cost a whole look.
        while pending and not await ask(pending.pop(0)):
            if len(problems) == FAILURES_TO_GIVE_UP:
                return problems[-1]
        # In a chain, an item's answers must all be in before a probe shows it.
        for _, stage in groupby(pending, lambda one: chained and (one.decoy, one.probe.item)):
            # On a pause or a spent budget, the probes in flight still finish and are recorded.
            lanes = (work_off(stage) for _ in range(PROBES_AT_ONCE))
            for result in await asyncio.gather(*lanes, return_exceptions=True):
                if isinstance(result, BaseException):
                    raise result
        return problems[-1] if problems else None
