"""The turns of a campaign's life. Each is one transaction, and goes into its record."""

from collections.abc import Iterable
from math import inf
from typing import Literal

from dye4ai_proxy.campaign.opening import open_campaign
from dye4ai_proxy.errors import InputError
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import attachments, campaigns, entries, events, plants, requests
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.record import facts, signed
from dye4ai_proxy.record.plan import GENERATIONS, Campaign
from dye4ai_proxy.record.witness import Receipt, witnessed


def start(
    db: Database,
    keys: Keys,
    campaign: Campaign,
    stamp: facts.Stamped | None = None,
    files: Iterable[bytes] = (),
) -> None:
    plan = campaign.plan
    stored = campaigns.Stored(plan.id, campaign.canonical, campaign.commitment, nonce=None)
    campaigns.add(db, stored, plan.serial, plan.renews)
    for content in files:
        attachments.add(db, content)
    entries.append(db, keys, plan.id, facts.Committed())
    events.add(db, "started", f"{plan.id} was started.", campaign=plan.id, renews=plan.renews)
    if stamp:
        entries.append(db, keys, plan.id, stamp)
    if not plan.witness:
        _set_going(db, keys, campaign)


def accept_receipt(db: Database, keys: Keys, receipt: bytes) -> Campaign:
    """Start the campaign that a witness has logged. The same receipt again changes nothing."""
    try:
        commitment = signed.check(receipt, Receipt).body.commitment
        stored = next((one for one in campaigns.stored(db) if one.commitment == commitment), None)
        if not stored:
            raise ValueError("it is for no campaign of this home")
        campaign = witnessed(open_campaign(stored, keys), receipt)
    except ValueError as error:
        raise InputError(
            f"The receipt cannot be used: {error}.",
            mend="Give the file that the plan's witness made with `dye4ai witness sign`.",
        ) from None
    if stored.nonce == campaign.source.nonce.hex():
        return campaign
    if stored.nonce or campaigns.has_ended(db, campaign.id):
        why = "has another receipt" if stored.nonce else "has ended"
        raise InputError(f"{campaign.id} {why}.", mend="Start a new campaign.")
    entries.append(db, keys, campaign.id, facts.Witnessed(receipt.decode()))
    _set_going(db, keys, campaign)
    return campaign


def end(
    db: Database, keys: Keys, campaign_id: str, why: Literal["stopped", "retired", "exported"]
) -> None:
    """A look that is cut short is never scored: whoever stops it could pick the best moment."""
    if campaigns.has_ended(db, campaign_id):
        return
    for number, model in plants.unfinished(db, campaign_id):
        if attempts := requests.attempts(db, requests.Errand(campaign_id, "plant", number)):
            entries.append(db, keys, campaign_id, facts.Planted(number, model, False, attempts))
    entries.append(db, keys, campaign_id, facts.Ended(why))
    campaigns.end(db, campaign_id)
    events.add(db, "ended", f"{campaign_id} has ended: {why}.", campaign=campaign_id)


def reveal(db: Database, keys: Keys, campaign: Campaign) -> None:
    end(db, keys, campaign.id, "exported")
    if entries.history(db, campaign.plan).revealed_at == inf:
        entries.append(db, keys, campaign.id, facts.Revealed())
    events.add(db, "exported", f"The evidence of {campaign.id} was exported.", campaign=campaign.id)


def declare_leak(db: Database, keys: Keys, campaign_id: str, leaked: facts.Leaked) -> None:
    entries.append(db, keys, campaign_id, leaked)
    events.add(db, "leaked", f"The secret of {campaign_id} has leaked.", campaign=campaign_id)


def _set_going(db: Database, keys: Keys, campaign: Campaign) -> None:
    plan = campaign.plan
    campaigns.set_nonce(db, plan.id, campaign.source.nonce.hex())
    campaigns.set_next_plant(db, plan.id, inf if plan.baseline else 0)
    first_round = inf if plan.reserve else 0 if plan.baseline else plan.probe_every_seconds
    campaigns.set_next_round(db, plan.id, first_round)
    if elder := campaigns.ancestor(db, plan.id, GENERATIONS):
        end(db, keys, elder, "retired")
