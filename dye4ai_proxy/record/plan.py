"""A campaign's plan, and the commitment that fixes it before its secret exists."""

import hashlib
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal, Self

import rfc8785
from pydantic import BaseModel, ConfigDict, Field

from dye4ai_proxy.dye import AnyRecipe
from dye4ai_proxy.dye.base import Dye
from dye4ai_proxy.dye.draw import Source
from dye4ai_proxy.verdict.flags import is_tuned

ALPHA = 1e-6
GENERATIONS = 4
"""A campaign is probed until this many have followed it, since training may lag by years."""
MODEL_NAME = r"[!-~]{1,300}"

type Mode = Literal["append", "standalone"]
type Role = Literal["planting", "unrelated"]


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    format: Literal[1] = 1
    """Fixes the scorer too: a change to any rule of scoring needs a new format."""
    id: str
    serial: Annotated[int, Field(ge=1)]
    started_at: str
    signer: str
    witness: str | None
    vendor: str
    url: str
    dialect: str
    model: str
    unrelated_url: str
    unrelated_model: str
    mode: Mode
    plants: Annotated[int, Field(ge=1)]
    baseline: bool
    reserve: bool
    probe_every_seconds: float
    renew_every_seconds: float
    renews: str | None = None
    """The campaign that this one follows."""
    alpha: Annotated[float, Field(gt=0, le=ALPHA)]
    disclosures: tuple[str, ...]
    """Whatever else sees the plants or bears on them, such as the company's own proxies."""
    attachments: dict[Annotated[str, Field(pattern=r"^\w[^/\\:]{0,199}$")], str]
    """Each attached file's SHA-256, by its name."""
    recipe: AnyRecipe

    def url_for(self, account: Role) -> str:
        return self.url if account == "planting" else self.unrelated_url

    def model_for(self, account: Role) -> str:
        return self.model if account == "planting" else self.unrelated_model

    def admits(self, account: Role, model: str) -> bool:
        """A company's own tuned model may have learned the dye from the company's own logs."""
        wanted = self.model_for(account)
        matches = fnmatchcase(model, wanted) if is_pattern(wanted) else model == wanted
        return matches and not is_tuned(model) and re.fullmatch(MODEL_NAME, model) is not None


@dataclass(frozen=True)
class Campaign:
    plan: Plan
    canonical: str
    source: Source

    @classmethod
    def commit(cls, plan: Plan, seed: bytes) -> Self:
        return cls.open(rfc8785.dumps(plan.model_dump(mode="json")).decode(), seed)

    @classmethod
    def open(cls, canonical: str, seed: bytes) -> Self:
        commitment = hashlib.sha256(seed + canonical.encode()).digest()
        return cls(Plan.model_validate_json(canonical), canonical, Source(seed, commitment))

    def with_nonce(self, nonce: str) -> Self:
        return replace(self, source=replace(self.source, nonce=bytes.fromhex(nonce)))

    @property
    def id(self) -> str:
        return self.plan.id

    @property
    def commitment(self) -> str:
        return self.source.commitment.hex()

    @cached_property
    def dye(self) -> Dye:
        return self.plan.recipe.dye(self.source)

    @cached_property
    def decoy(self) -> Dye:
        return self.plan.recipe.decoy(self.source)


def is_pattern(model: str) -> bool:
    return "*" in model or "?" in model
