"""Does a campaign's work when asked: one fork, one run of standalone plants, one probe round."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from typing import Self

from dye4ai_proxy.campaign.lease import holding
from dye4ai_proxy.campaign.plan import Campaign
from dye4ai_proxy.campaign.planter import Planter
from dye4ai_proxy.campaign.prober import Prober
from dye4ai_proxy.campaign.scoring import plan_looks, score_look
from dye4ai_proxy.config import Config
from dye4ai_proxy.conversation import Skip, Skipped
from dye4ai_proxy.home import Home
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import Ledger, campaigns, looks, plants, rounds
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.ledger.requests import Errand
from dye4ai_proxy.vendor.accounts import Account, Accounts, load_accounts
from dye4ai_proxy.vendor.client import Client
from dye4ai_proxy.vendor.network import Network

MODELS_IN_A_ROUND = 4
RETRY_SECONDS = 60.0

_HALTS = {
    Skip.PAUSED: "A probe round is waiting for `dye4ai resume`.",
    Skip.BUDGET: "Today's budget is spent. The probe round goes on tomorrow, or with a higher one.",
    Skip.RATE_LIMITED: "The vendor's rate limit or quota is spent. The probe round goes on later.",
    Skip.NO_TOKEN: "The token command failed. Run it by hand to see why.",
}

log = logging.getLogger(__name__)


class Auditor:
    def __init__(
        self,
        config: Config,
        keys: Keys,
        accounts: dict[str, Accounts],
        ledger: Ledger,
        network: Network,
    ) -> None:
        self.config = config
        self.keys = keys
        self.accounts = accounts
        self.ledger = ledger
        self.network = network
        self.client = Client(network, ledger, config.budget, keys)
        self.planter = Planter(ledger, self.client, config.dye.gap_seconds)
        self._prober = Prober(ledger, self.client)
        self._campaigns: dict[str, Campaign] = {}
        self._failures = Counter[str]()

    @classmethod
    @asynccontextmanager
    async def open(cls, home: Home) -> AsyncIterator[Self]:
        config, keys = home.config(), home.keys()
        accounts = load_accounts(config)
        async with Ledger.open(home.ledger_file) as ledger, Network.open(home, config) as network:
            yield cls(config, keys, accounts, ledger, network)

    async def campaigns(self) -> dict[str, Campaign]:
        """Return every campaign by its id, with those started since the last call."""
        for stored in await self.ledger.read(campaigns.stored, len(self._campaigns)):
            campaign = Campaign.open(stored, self.keys)
            self._campaigns[campaign.id] = campaign
        return self._campaigns

    async def plant_alone(self, campaign: Campaign) -> None:
        """Send standalone plants for as long as one is due."""
        account = self.accounts[campaign.plan.vendor].planting
        try:
            models = await self._models(campaign, account, 0)
            if not models:
                log.warning("%s: no listed model matches %s", campaign.id, campaign.plan.model)
                raise Skipped(Skip.PLANT_FAILED)
            while True:
                await self.planter.plant(campaign, account, account.fresh(models[0]), None)
                self._failures[campaign.id] = 0
        except Skipped as stop:
            if stop.reason in (Skip.NOT_DUE, Skip.TARGET_REACHED, Skip.PAUSED):
                return
            if stop.reason is Skip.NO_TOKEN:
                log.warning("%s: %s", campaign.id, _HALTS[stop.reason])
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
        while True:
            if not (round_ := await self._claim(campaign, "manual")):
                await asyncio.sleep(0.1)
            elif not await self._run(campaign, round_) or not round_.resumed:
                return

    async def _claim(self, campaign: Campaign, kind: rounds.Kind) -> rounds.Round | None:
        interval = campaign.plan.probe_every_seconds
        return await self.ledger.write(
            rounds.claim, campaign.id, kind, interval, self.ledger.worker
        )

    async def _run(self, campaign: Campaign, round_: rounds.Round) -> bool:
        """Take a round as far as it will go, and return whether it finished."""
        try:
            async with holding(self.ledger, "rounds", campaign.id, round_.number):
                problem = await self._take_looks(campaign, round_)
        except Skipped as halt:
            wait = 0 if halt.reason is Skip.PAUSED else RETRY_SECONDS
            problem = _HALTS[halt.reason]
            await self.ledger.write(rounds.put_off, campaign.id, round_.number, problem, wait)
            return False
        await self.ledger.write(_finish, campaign, round_.number, problem)
        log.info("%s: probe round %d finished. %s", campaign.id, round_.number, problem or "")
        return True

    async def _take_looks(self, campaign: Campaign, round_: rounds.Round) -> str | None:
        accounts: dict[str, Account] = {
            account.role: account for account in self.accounts[campaign.plan.vendor].probed
        }
        problem = None
        if not await self.ledger.read(looks.any_in, campaign.id, round_.number):
            targets = []
            for role, account in accounts.items():
                models = await self._models(campaign, account, round_.number)
                targets += [(role, model) for model in models]
                if not models:
                    problem = (
                        f"No model that the {role} account lists matches {campaign.plan.model}."
                    )
            await self.ledger.write(plan_looks, campaign, round_, targets)
        for look in await self.ledger.read(looks.unscored, campaign.id):
            if look.account in accounts and not look.pooled_from:
                account, recipe = accounts[look.account], campaign.plan.recipe
                if met := await self._prober.send(campaign.id, look, account, recipe):
                    problem = problem or f"Probing the {look.account} account: {met}"
            await self.ledger.write(score_look, campaign, look)
        return problem

    async def _models(self, campaign: Campaign, account: Account, round_number: int) -> list[str]:
        """Return the plan's model, or the newest that match its pattern. No score steers this."""
        wanted = account.model or campaign.plan.model
        if "*" not in wanted and "?" not in wanted:
            return [wanted]
        listed = await self.client.models(account, Errand(campaign.id, "models", round_number))
        used = await self.ledger.read(plants.models, campaign.id)
        matches = (name for name in listed + used if fnmatchcase(name, wanted))
        return list(dict.fromkeys(matches))[:MODELS_IN_A_ROUND]


def _finish(db: Database, campaign: Campaign, round_number: int, problem: str | None) -> None:
    rounds.finish(db, campaign.id, round_number, problem)
    if campaign.plan.baseline and round_number == 1:
        campaigns.set_next_plant(db, campaign.id, 0)
