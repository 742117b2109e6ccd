"""Chooses the models that a campaign speaks to, from what the vendor lists and serves."""

from collections.abc import Collection

from dye4ai_proxy.campaign import recording
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import Ledger, entries
from dye4ai_proxy.ledger.requests import Errand
from dye4ai_proxy.record import facts
from dye4ai_proxy.record.plan import Campaign, Plan, Role, is_pattern
from dye4ai_proxy.vendor.accounts import Account
from dye4ai_proxy.vendor.client import Client

MODELS_IN_A_ROUND = 4
MAX_LISTED = 2000


class Catalog:
    def __init__(self, ledger: Ledger, keys: Keys, client: Client) -> None:
        self._ledger = ledger
        self._keys = keys
        self._client = client

    async def unprobed(self, plan: Plan, roles: Collection[Role]) -> list[str]:
        """Return the next few models that are newer than the plants, and have had no round."""
        waiting = (await self._ledger.read(entries.history, plan)).models.waiting
        reachable = [name for name in waiting if any(plan.admits(role, name) for role in roles)]
        return reachable[:MODELS_IN_A_ROUND]

    async def refresh(self, campaign: Campaign, account: Account) -> None:
        plan, role = campaign.plan, account.role
        if is_pattern(plan.model_for(role)):
            names = await self._client.models(account, Errand(campaign.id, "models", 0))
            usable = [name for name in names if plan.admits(role, name)]
            if names:
                listed = facts.Listed(role, tuple(usable[:MAX_LISTED]))
                await self._ledger.write(recording.listing, self._keys, campaign, listed)

    async def models(self, campaign: Campaign, account: Account) -> list[str]:
        """Return the plan's model, or the newest that match its pattern. No score steers this."""
        plan, role = campaign.plan, account.role
        if not is_pattern(plan.model_for(role)):
            return [plan.model_for(role)]
        await self.refresh(campaign, account)
        history = await self._ledger.read(entries.history, plan)
        used = [plant.model for plant in reversed(history.plants.values()) if plant.answered]
        names = dict.fromkeys(history.models.newest_first(role) + used)
        return [name for name in names if plan.admits(role, name)][:MODELS_IN_A_ROUND]
