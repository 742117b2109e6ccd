"""From a person's wishes to a plan, and from an approved plan to a running campaign."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from secrets import token_hex

from dye4ai_proxy.campaign.plan import Campaign, Mode, Plan
from dye4ai_proxy.config import Config
from dye4ai_proxy.dye import AnyRecipe, Style
from dye4ai_proxy.dye.draw import Draw
from dye4ai_proxy.dye.encodings import EncodingName
from dye4ai_proxy.dye.mirrored import Mirrored
from dye4ai_proxy.dye.paper import Paper
from dye4ai_proxy.dye.primed import Primed
from dye4ai_proxy.errors import InputError
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import campaigns
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.vendor.accounts import Accounts

ALPHA = 1e-6


@dataclass(frozen=True)
class Wishes:
    """What a person asks of a new campaign."""

    vendor: str
    model: str
    style: Style = "mirrored"
    mode: Mode = "append"
    plants: int | None = None
    baseline: bool = False
    wordings: Mapping[str, object] = field(default_factory=dict)
    encoding: EncodingName = "decimal"
    own_hints: bool = False
    id: str | None = None


def draft(wishes: Wishes, config: Config, keys: Keys, accounts: Accounts, serial: int) -> Plan:
    if not re.fullmatch(r"[!-~]{1,300}", wishes.model):
        raise InputError(
            "--model is empty, or holds a space or a non-ASCII character.",
            mend="Give the model's name as the vendor's API takes it, or a pattern with *.",
        )
    if wishes.mode == "append" and not (config.dye.forks and accounts.enrolled):
        cause = "no api_key_env enrols a key" if config.dye.forks else "dye.forks is false"
        raise InputError(
            f"No conversation could be forked, as {cause}.", mend="Add --mode standalone."
        )
    vendor = config.vendor(wishes.vendor)
    campaign_id = wishes.id or f"{wishes.vendor}-{token_hex(4)}"
    started_at = datetime.now(UTC).isoformat(timespec="seconds")
    cues = Draw(keys.seed(campaign_id), b"cues\0")
    recipe: AnyRecipe
    if wishes.style == "paper":
        statement = f"dye4ai seed: {campaign_id} {started_at} {vendor.url} {wishes.model}"
        recipe = Paper.design(
            cues,
            wishes.wordings,
            statement=statement,
            signature=keys.signing_key.sign(statement.encode()),
            encoding=wishes.encoding,
            own_hints=wishes.own_hints,
        )
    elif wishes.own_hints or wishes.encoding != "decimal":
        raise InputError(
            "--encoding and --own-hints belong to the paper style.", mend="Add --style paper."
        )
    else:
        recipe = (Primed if wishes.style == "primed" else Mirrored).design(cues, wishes.wordings)
    if wishes.baseline and recipe.chained:
        raise InputError(
            "A baseline would show the paper's chain to the vendor before it is planted.",
            mend="Add --own-hints, or leave out --baseline.",
        )
    return Plan(
        id=campaign_id,
        serial=serial,
        started_at=started_at,
        vendor=wishes.vendor,
        url=str(vendor.url),
        dialect=vendor.dialect,
        unrelated_url=str(accounts.unrelated.origin) if accounts.unrelated else None,
        model=wishes.model,
        mode=wishes.mode,
        plants=wishes.plants or recipe.default_plants,
        baseline=wishes.baseline,
        probe_every_seconds=config.dye.probe_every_seconds,
        alpha=ALPHA,
        recipe=recipe,
    )


def start(db: Database, campaign: Campaign) -> None:
    plan = campaign.plan
    campaigns.add(db, plan.id, plan.serial, plan.vendor, campaign.stored, plan.probe_every_seconds)
    if plan.baseline:
        campaigns.set_next_round(db, plan.id, 0)
        campaigns.set_next_plant(db, plan.id, inf)
