"""What keeps an audit alive for years: new models are met, records stamped and dyes renewed."""

import asyncio
import logging
import time
from math import inf

from dye4ai_proxy.campaign import drafting, lifecycle
from dye4ai_proxy.campaign.auditor import Auditor
from dye4ai_proxy.campaign.stamping import stamp, stamp_record
from dye4ai_proxy.errors import Dye4AIError
from dye4ai_proxy.ledger import campaigns, entries
from dye4ai_proxy.record.plan import Campaign, Plan

EVERY_SECONDS = 6 * 3600.0

log = logging.getLogger(__name__)


def interval(plan: Plan) -> float:
    return min(EVERY_SECONDS, plan.probe_every_seconds, plan.renew_every_seconds or inf)


class Upkeep:
    def __init__(self, auditor: Auditor) -> None:
        self._auditor = auditor
        self._renewing = asyncio.Lock()

    async def run_if_due(self, campaign: Campaign) -> None:
        every = interval(campaign.plan)
        if await self._auditor.ledger.write(campaigns.claim_upkeep, campaign.id, every):
            for step in (self._auditor.rounds.probe_new_models, self._stamp, self._renew):
                try:
                    await step(campaign)
                except Dye4AIError as error:
                    log.warning("%s: %s %s", campaign.id, error.cause, error.mend)

    async def _stamp(self, campaign: Campaign) -> None:
        auditor = self._auditor
        await stamp_record(auditor.home, auditor.config, auditor.keys, auditor.ledger, campaign.id)

    async def _renew(self, campaign: Campaign) -> None:
        """A model forgets old plants, and a vendor may begin to train at any time."""
        auditor, plan = self._auditor, campaign.plan
        history = await auditor.ledger.read(entries.history, plan)
        if time.time() < history.renewal_at or history.planted < plan.plants or history.ended:
            return
        async with self._renewing:
            if await auditor.ledger.read(campaigns.successor, plan.id):
                return
            serial = await auditor.ledger.read(campaigns.next_serial)
            new = drafting.commit(drafting.renewal(plan, auditor.keys, serial), auditor.keys)
            stamped = await stamp(auditor.home, auditor.config, new.commitment)
            await auditor.ledger.write(lifecycle.start, auditor.keys, new, stamped)
