"""Holds the parts that do campaigns' work, and sends standalone plants."""

import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from dye4ai_proxy.campaign.catalog import Catalog
from dye4ai_proxy.campaign.opening import open_campaign
from dye4ai_proxy.campaign.planter import Planter
from dye4ai_proxy.campaign.prober import Prober
from dye4ai_proxy.campaign.rounds import HALTS, RETRY_SECONDS, Rounds
from dye4ai_proxy.config import Config
from dye4ai_proxy.conversation import Skip, Skipped
from dye4ai_proxy.home import Home
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import Ledger, campaigns
from dye4ai_proxy.ledger.location import open_ledger
from dye4ai_proxy.record.plan import Campaign
from dye4ai_proxy.vendor.accounts import Accounts, load_accounts
from dye4ai_proxy.vendor.client import Client
from dye4ai_proxy.vendor.network import Network

MOST_DOUBLINGS = 12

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
        self._catalog = Catalog(ledger, keys, self.client)
        self.rounds = Rounds(ledger, keys, accounts, self.prober, self._catalog)
        self._campaigns: dict[str, Campaign] = {}
        self._failures = Counter[str]()

    @classmethod
    @asynccontextmanager
    async def open(cls, home: Home, config: Config) -> AsyncIterator[Self]:
        keys, accounts = home.keys(), load_accounts(config, home.keychain)
        async with open_ledger(home, config) as ledger, Network.open(home, config) as network:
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
            models = await self._catalog.models(campaign, account)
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
                wait = 2.0 ** min(self._failures[campaign.id], MOST_DOUBLINGS)
                self._failures[campaign.id] += 1
            wait = max(wait, self.config.dye.gap_seconds)
            await self.ledger.write(campaigns.set_next_plant, campaign.id, wait)
