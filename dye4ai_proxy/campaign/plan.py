"""A campaign's plan, and the commitment that fixes it before its secret exists."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import rfc8785
from pydantic import BaseModel, ConfigDict

from dye4ai_proxy.config import Config
from dye4ai_proxy.dye import AnyRecipe
from dye4ai_proxy.dye.base import Dye
from dye4ai_proxy.dye.draw import Source
from dye4ai_proxy.errors import ConfigError
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import campaigns

type Mode = Literal["append", "standalone"]


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    """Fixes the scorer too: a change to any rule of scoring needs a new format."""
    id: str
    serial: int
    started_at: str
    vendor: str
    url: str
    dialect: str
    unrelated_url: str | None
    model: str
    mode: Mode
    plants: int
    baseline: bool
    probe_every_seconds: float
    alpha: float
    recipe: AnyRecipe


@dataclass(frozen=True)
class Campaign:
    plan: Plan
    stored: campaigns.Stored
    source: Source

    @classmethod
    def commit(cls, plan: Plan, keys: Keys) -> Self:
        canonical = rfc8785.dumps(plan.model_dump(mode="json"))
        commitment = hashlib.sha256(keys.seed(plan.id) + canonical).hexdigest()
        return cls.open(campaigns.Stored(canonical.decode(), commitment), keys)

    @classmethod
    def open(cls, stored: campaigns.Stored, keys: Keys) -> Self:
        plan = Plan.model_validate_json(stored.plan)
        seed = keys.seed(plan.id)
        commitment = hashlib.sha256(seed + stored.plan.encode()).digest()
        if commitment.hex() != stored.commitment:
            raise ConfigError(
                f"Campaign {plan.id} was started under another dye key, or its plan was altered.",
                mend="Restore dye.key and the ledger from the same backup.",
            )
        return cls(plan, stored, Source(seed, commitment))

    @property
    def id(self) -> str:
        return self.plan.id

    @cached_property
    def dye(self) -> Dye:
        return self.plan.recipe.dye(self.source)

    @cached_property
    def decoy(self) -> Dye:
        return self.plan.recipe.decoy(self.source)


def obstacle(plan: Plan, config: Config) -> str | None:
    """Say why nothing may be sent. A dye that reached a second vendor would prove nothing."""
    vendor = config.vendors.get(plan.vendor)
    if vendor and str(vendor.url) == plan.url:
        return None
    return (
        f"config.toml no longer lists {plan.vendor} at {plan.url}, so nothing is sent. "
        "Restore that entry, or start a new campaign."
    )
