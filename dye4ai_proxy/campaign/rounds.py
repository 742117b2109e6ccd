"""Runs probe rounds: plans their looks, sends them, and takes up one that was left unfinished."""

import asyncio
from contextlib import suppress
from functools import partial

from dye4ai_proxy.campaign import recording, summary
from dye4ai_proxy.campaign.catalog import Catalog
from dye4ai_proxy.campaign.lease import holding, write_if_held
from dye4ai_proxy.campaign.prober import Prober
from dye4ai_proxy.conversation import Skip, Skipped
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import Ledger, campaigns, entries, events, rounds
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.record import facts, looks
from dye4ai_proxy.record.plan import Campaign, Role
from dye4ai_proxy.vendor.accounts import Account, Accounts

RETRY_SECONDS = 60.0

HALTS = {
    Skip.PAUSED: "A probe round is waiting for `dye4ai resume`.",
    Skip.BUDGET: "Today's budget is spent. The probe round goes on tomorrow, or with a higher one.",
    Skip.RATE_LIMITED: "The vendor's rate limit or quota is spent. The probe round goes on later.",
    Skip.NO_TOKEN: "The token command failed. Run it by hand to see why.",
    Skip.OFFLINE: "The vendor cannot be reached. The probe round goes on once it can.",
    Skip.NO_CAMPAIGN: "The campaign ended during a probe round.",
}


class Rounds:
    def __init__(
        self,
        ledger: Ledger,
        keys: Keys,
        accounts: dict[str, Accounts],
        prober: Prober,
        catalog: Catalog,
    ) -> None:
        self._ledger = ledger
        self._keys = keys
        self._accounts = accounts
        self._prober = prober
        self._catalog = catalog

    async def probe_if_due(self, campaign: Campaign) -> None:
        if round_ := await self._claim(campaign, "scheduled"):
            await self._run(campaign, round_)

    async def probe_now(self, campaign: Campaign) -> None:
        """Run a new round, after any that is unfinished."""
        while not await self._ledger.read(campaigns.has_ended, campaign.id):
            if not (round_ := await self._claim(campaign, "manual")):
                await asyncio.sleep(0.1)
            elif not await self._run(campaign, round_) or not round_.resumed:
                return

    async def probe_new_models(self, campaign: Campaign) -> None:
        """Give a round to each model that has been listed or served since the plants."""
        if campaign.plan.reserve:
            return
        accounts = self._probed(campaign)
        with suppress(Skipped):
            for account in accounts.values():
                await self._catalog.refresh(campaign, account)
        while await self._catalog.unprobed(campaign.plan, accounts):
            round_ = await self._claim(campaign, "new_model")
            if not (round_ and await self._run(campaign, round_)):
                return

    async def _claim(self, campaign: Campaign, occasion: facts.Occasion) -> rounds.Round | None:
        interval = campaign.plan.probe_every_seconds
        return await self._ledger.write(
            rounds.claim, campaign.id, occasion, interval, self._ledger.worker
        )

    async def _run(self, campaign: Campaign, round_: rounds.Round) -> bool:
        """Take a round as far as it will go, and return whether it finished."""
        # A laptop wakes before its network does, and that must not cost a week's round.
        patient, number = round_.occasion != "manual", round_.number
        write = partial(write_if_held, self._ledger, campaign.id, number)
        try:
            async with holding(self._ledger, "rounds", campaign.id, number):
                for account in [*self._probed(campaign).values()] * patient:
                    await self._prober.require_online(account)
                unplanned = await self._plan_looks(campaign, round_)
                problem = await self._take_looks(campaign, number, patient=patient) or unplanned
        except Skipped as halt:
            wait = min(RETRY_SECONDS, campaign.plan.probe_every_seconds)
            wait *= halt.reason is not Skip.PAUSED
            cause = HALTS[halt.reason]
            await write(lambda db: rounds.put_off(db, campaign.id, number, cause, wait))
            return False
        await write(lambda db: _finish(db, campaign, number, problem))
        return True

    async def _plan_looks(self, campaign: Campaign, round_: rounds.Round) -> str | None:
        plan, accounts = campaign.plan, self._probed(campaign)
        history = await self._ledger.read(entries.history, plan)
        if len(history.rounds) >= round_.number:
            return None
        problem, targets = None, []
        if self._accounts[plan.vendor].unrelated and "unrelated" not in accounts:
            problem = f"The plan's unrelated account is at {plan.unrelated_url}. Restore probe_url."
        for role, account in accounts.items():
            if round_.occasion == "new_model":
                models = [
                    name
                    for name in await self._catalog.unprobed(campaign.plan, accounts)
                    if plan.admits(role, name)
                ]
            elif not (models := await self._catalog.models(campaign, account)):
                problem = f"No model that the {role} account lists matches {plan.model_for(role)}."
            targets += [(role, model) for model in models]
        await self._ledger.write(recording.round_, self._keys, campaign, round_, targets)
        return problem

    async def _take_looks(self, campaign: Campaign, number: int, *, patient: bool) -> str | None:
        accounts, recipe, problem = self._probed(campaign), campaign.plan.recipe, None

        async def keep(answer: facts.Answered) -> None:
            record = partial(
                recording.answer, keys=self._keys, campaign_id=campaign.id, answered=answer
            )
            await write_if_held(self._ledger, campaign.id, number, record)

        while (history := await self._ledger.read(entries.history, campaign.plan)).unscored:
            look = history.unscored[0]
            if account := accounts.get(look.account):
                done = await self._ledger.read(entries.answers, campaign.id, look.number)
                slots = looks.slots(campaign, look, history.last_item_asked)
                slots = [slot for slot in slots if slot.place not in done]
                if met := await self._prober.send(
                    campaign.id, look, slots, account, recipe, keep, patient=patient
                ):
                    problem = (
                        problem or f"Probing {look.model} on the {look.account} account: {met}"
                    )
            await self._ledger.write(recording.score, self._keys, campaign, look)
        return problem

    def _probed(self, campaign: Campaign) -> dict[Role, Account]:
        plan = campaign.plan
        accounts = self._accounts[plan.vendor].probed
        return {one.role: one for one in accounts if str(one.origin) == plan.url_for(one.role)}


def _finish(db: Database, campaign: Campaign, round_number: int, problem: str | None) -> None:
    rounds.finish(db, campaign.id, round_number, problem)
    if campaign.plan.baseline and round_number == 1:
        campaigns.set_next_plant(db, campaign.id, 0)
    history = entries.history(db, campaign.plan)
    if history.models.waiting:
        campaigns.set_next_upkeep(db, campaign.id, 0)
    summary.keep(db, history, campaign.commitment)
    message = f"{campaign.id}: probe round {round_number} has finished."
    events.add(db, "probed", message, campaign=campaign.id, round=round_number)
