"""Does a campaign's work when asked: one fork, one run of standalone plants, one probe round."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

from dye4ai_proxy.campaign import recording
from dye4ai_proxy.campaign.lease import holding
from dye4ai_proxy.campaign.opening import open_campaign
from dye4ai_proxy.campaign.planter import Planter
from dye4ai_proxy.campaign.prober import Prober
from dye4ai_proxy.config import Config
from dye4ai_proxy.conversation import Skip, Skipped
from dye4ai_proxy.home import Home
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import Ledger, campaigns, entries, rounds
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.ledger.requests import Errand
from dye4ai_proxy.record import facts, looks
from dye4ai_proxy.record.plan import Campaign, Role, is_pattern
from dye4ai_proxy.vendor.accounts import Account, Accounts, load_accounts
from dye4ai_proxy.vendor.client import Client
from dye4ai_proxy.vendor.network import Network

MODELS_IN_A_ROUND = 4
MAX_LISTED = 2000
RETRY_SECONDS = 60.0

HALTS = {
    Skip.PAUSED: "A probe round is waiting for `dye4ai resume`.",
    Skip.BUDGET: "Today's budget is spent. The probe round goes on tomorrow, or with a higher one.",
    Skip.RATE_LIMITED: "The vendor's rate limit or quota is spent. The probe round goes on later.",
    Skip.NO_TOKEN: "The token command failed. Run it by hand to see why.",
    Skip.NO_CAMPAIGN: "The campaign ended during a probe round.",
}

log = logging.getLogger(__name__)


class Auditor:
    def __init__(
        self,
        home: Home,
        config: Config,
        keys: Keys,
        accounts: dict[str, Accounts],
        ledger: Ledger,
        network: Network,
    ) -> None:
        self.home = home
        self.config = config
        self.keys = keys
        self.accounts = accounts
        self.ledger = ledger
        self.network = network
        self.client = Client(network, ledger, config.budget, keys)
        self.planter = Planter(ledger, keys, self.client, config.dye.gap_seconds)
        self.prober = Prober(ledger, self.client)
        self._campaigns: dict[str, Campaign] = {}
        self._failures = Counter[str]()

    @classmethod
    @asynccontextmanager
    async def open(cls, home: Home) -> AsyncIterator[Self]:
        config, keys = home.config(), home.keys()
        accounts = load_accounts(config)
        async with Ledger.open(home.ledger_file) as ledger, Network.open(home, config) as network:
            yield cls(home, config, keys, accounts, ledger, network)

    async def campaigns(self) -> dict[str, Campaign]:
        """Return each campaign that has a secret by its id, with those new since the last call."""
        for stored in await self.ledger.read(campaigns.begun, frozenset(self._campaigns)):
            self._campaigns[stored.id] = open_campaign(stored, self.keys)
        return self._campaigns

    async def plant_alone(self, campaign: Campaign) -> None:
        """Send standalone plants for as long as one is due."""
        account = self.accounts[campaign.plan.vendor].planting
        try:
            models = await self._models(campaign, account)
            if not models:
                log.warning("%s: no listed model matches %s", campaign.id, campaign.plan.model)
                raise Skipped(Skip.PLANT_FAILED)
            while True:
                # A model that does not chat may match the pattern too, so a failure moves on.
                model = models[self._failures[campaign.id] % len(models)]
                await self.planter.plant(campaign, account, account.fresh(model), None)
                self._failures[campaign.id] %= len(models)
        except Skipped as stop:
            if stop.reason in (Skip.NOT_DUE, Skip.TARGET_REACHED, Skip.PAUSED, Skip.NO_CAMPAIGN):
                return
            if stop.reason is Skip.NO_TOKEN:
                log.warning("%s: %s", campaign.id, HALTS[stop.reason])
            wait = RETRY_SECONDS
            if stop.reason is Skip.PLANT_FAILED:
                wait = 2.0 ** min(self._failures[campaign.id], 12)
                self._failures[campaign.id] += 1
            wait = max(wait, self.config.dye.gap_seconds)
            await self.ledger.write(campaigns.set_next_plant, campaign.id, wait)

    async def probe_if_due(self, campaign: Campaign) -> None:
        if round_ := await self._claim(campaign, "scheduled"):
            await self._run(campaign, round_)

    async def probe_now(self, campaign: Campaign) -> None:
        """Run a new round, after any that is unfinished."""
        while not await self.ledger.read(campaigns.has_ended, campaign.id):
            if not (round_ := await self._claim(campaign, "manual")):
                await asyncio.sleep(0.1)
            elif not await self._run(campaign, round_) or not round_.resumed:
                return

    async def probe_new_models(self, campaign: Campaign) -> None:
        """Give a round to each model that has been listed or served since the plants."""
        if campaign.plan.reserve:
            return
        with suppress(Skipped):
            for account in self._probed(campaign).values():
                await self._list(campaign, account)
        while await self._unprobed(campaign):
            round_ = await self._claim(campaign, "new_model")
            if not (round_ and await self._run(campaign, round_)):
                return

    async def _claim(self, campaign: Campaign, occasion: facts.Occasion) -> rounds.Round | None:
        interval = campaign.plan.probe_every_seconds
        return await self.ledger.write(
            rounds.claim, campaign.id, occasion, interval, self.ledger.worker
        )

    async def _run(self, campaign: Campaign, round_: rounds.Round) -> bool:
        """Take a round as far as it will go, and return whether it finished."""
        try:
            async with holding(self.ledger, "rounds", campaign.id, round_.number):
                unplanned = await self._plan_looks(campaign, round_)
                problem = await self._take_looks(campaign) or unplanned
        except Skipped as halt:
            wait = 0 if halt.reason is Skip.PAUSED else RETRY_SECONDS
            problem = HALTS[halt.reason]
            await self.ledger.write(rounds.put_off, campaign.id, round_.number, problem, wait)
            return False
        await self.ledger.write(_finish, campaign, round_.number, problem)
        log.info("%s: probe round %d finished. %s", campaign.id, round_.number, problem or "")
        return True

    async def _plan_looks(self, campaign: Campaign, round_: rounds.Round) -> str | None:
        plan, accounts = campaign.plan, self._probed(campaign)
        history = await self.ledger.read(entries.history, plan)
        if len(history.rounds) >= round_.number:
            return None
        problem, targets = None, []
        if self.accounts[plan.vendor].unrelated and "unrelated" not in accounts:
            problem = f"The plan's unrelated account is at {plan.unrelated_url}. Restore probe_url."
        for role, account in accounts.items():
            if round_.occasion == "new_model":
                models = [
                    name for name in await self._unprobed(campaign) if plan.admits(role, name)
                ]
            elif not (models := await self._models(campaign, account)):
                problem = f"No model that the {role} account lists matches {plan.model_for(role)}."
            targets += [(role, model) for model in models]
        await self.ledger.write(recording.round_, self.keys, campaign, round_, targets)
        return problem

    async def _take_looks(self, campaign: Campaign) -> str | None:
        accounts, recipe, problem = self._probed(campaign), campaign.plan.recipe, None

        async def keep(answer: facts.Answered) -> None:
            await self.ledger.write(recording.answer, self.keys, campaign.id, answer)

        while (history := await self.ledger.read(entries.history, campaign.plan)).unscored:
            look = history.unscored[0]
            if account := accounts.get(look.account):
                done = await self.ledger.read(entries.answers, campaign.id, look.number)
                slots = looks.slots(campaign, look, history.last_item_asked)
                slots = [slot for slot in slots if slot.place not in done]
                if met := await self.prober.send(campaign.id, look, slots, account, recipe, keep):
                    problem = (
                        problem or f"Probing {look.model} on the {look.account} account: {met}"
                    )
            await self.ledger.write(recording.score, self.keys, campaign, look)
        return problem

    def _probed(self, campaign: Campaign) -> dict[Role, Account]:
        plan = campaign.plan
        accounts = self.accounts[plan.vendor].probed
        return {one.role: one for one in accounts if str(one.origin) == plan.url_for(one.role)}

    async def _unprobed(self, campaign: Campaign) -> list[str]:
        plan, roles = campaign.plan, self._probed(campaign)
        waiting = (await self.ledger.read(entries.history, plan)).models.waiting
        reachable = [name for name in waiting if any(plan.admits(role, name) for role in roles)]
        return reachable[:MODELS_IN_A_ROUND]

    async def _list(self, campaign: Campaign, account: Account) -> None:
        plan, role = campaign.plan, account.role
        if is_pattern(plan.model_for(role)):
            names = await self.client.models(account, Errand(campaign.id, "models", 0))
            usable = [name for name in names if plan.admits(role, name)]
            if names:
                listed = facts.Listed(role, tuple(usable[:MAX_LISTED]))
                await self.ledger.write(recording.listing, self.keys, campaign, listed)

    async def _models(self, campaign: Campaign, account: Account) -> list[str]:
        """Return the plan's model, or the newest that match its pattern. No score steers this."""
        plan, role = campaign.plan, account.role
        if not is_pattern(plan.model_for(role)):
            return [plan.model_for(role)]
        await self._list(campaign, account)
        history = await self.ledger.read(entries.history, plan)
        used = [plant.model for plant in reversed(history.plants.values()) if plant.answered]
        names = dict.fromkeys(history.models.newest_first(role) + used)
        return [name for name in names if plan.admits(role, name)][:MODELS_IN_A_ROUND]


def _finish(db: Database, campaign: Campaign, round_number: int, problem: str | None) -> None:
    rounds.finish(db, campaign.id, round_number, problem)
    if campaign.plan.baseline and round_number == 1:
        campaigns.set_next_plant(db, campaign.id, 0)
    if entries.history(db, campaign.plan).models.waiting:
        campaigns.set_next_upkeep(db, campaign.id, 0)
