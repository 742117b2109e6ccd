"""From a person's wishes to a plan, and from a plan to the one that renews it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from secrets import token_hex

from dye4ai_proxy.config import Config
from dye4ai_proxy.dye import AnyRecipe, Style, design
from dye4ai_proxy.dye.draw import Draw
from dye4ai_proxy.dye.encodings import EncodingName
from dye4ai_proxy.dye.paper import Paper
from dye4ai_proxy.errors import InputError
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.record.plan import ALPHA, MODEL_NAME, Campaign, Mode, Plan
from dye4ai_proxy.record.signed import key_name
from dye4ai_proxy.vendor.accounts import Accounts
from dye4ai_proxy.verdict.flags import is_tuned


@dataclass(frozen=True)
class Wishes:
    """What a person asks of a new campaign."""

    vendor: str
    model: str
    style: Style = "mirrored"
    mode: Mode = "append"
    plants: int | None = None
    baseline: bool = False
    reserve: bool = False
    wordings: Mapping[str, object] = field(default_factory=dict)
    encoding: EncodingName = "decimal"
    own_hints: bool = False
    witness: str | None = None
    disclosures: tuple[str, ...] = ()
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    id: str | None = None


def draft(wishes: Wishes, config: Config, keys: Keys, accounts: Accounts, serial: int) -> Plan:
    vendor, signer = config.vendor(wishes.vendor), key_name(keys.signing_key)
    unrelated_model = vendor.probe_model or wishes.model
    _check(wishes, signer)
    for model in (wishes.model, unrelated_model):
        _check_model(model)
    if wishes.mode == "append" and not (config.dye.forks and accounts.enrolled):
        cause = "no api_key_env enrols a key" if config.dye.forks else "dye.forks is false"
        raise InputError(
            f"No conversation could be forked, as {cause}.", mend="Add --mode standalone."
        )
    campaign_id, started_at = wishes.id or _new_id(wishes.vendor), _now()
    recipe = _design(wishes, keys, campaign_id, f"{started_at} {vendor.url} {wishes.model}")
    if wishes.baseline and recipe.chained:
        raise InputError(
            "A baseline would show the paper's chain to the vendor before it is planted.",
            mend="Add --own-hints, or leave out --baseline.",
        )
    parent = config.proxy.upstream
    passes = [f"Plants and probes pass the company's proxy at {parent}."] if parent else []
    return Plan(
        id=campaign_id,
        serial=serial,
        started_at=started_at,
        signer=signer,
        witness=wishes.witness,
        vendor=wishes.vendor,
        url=str(vendor.url),
        dialect=vendor.dialect,
        model=wishes.model,
        unrelated_url=str(vendor.probe_url or vendor.url),
        unrelated_model=unrelated_model,
        mode=wishes.mode,
        plants=wishes.plants or recipe.default_plants,
        baseline=wishes.baseline,
        reserve=wishes.reserve,
        probe_every_seconds=config.dye.probe_every_seconds,
        renew_every_seconds=config.dye.renew_every_seconds,
        alpha=ALPHA,
        disclosures=(*passes, *wishes.disclosures),
        attachments={name: sha256(file).hexdigest() for name, file in wishes.attachments.items()},
        recipe=recipe,
    )


def renewal(plan: Plan, keys: Keys, serial: int) -> Plan:
    """Return the plan that a person approved, with a new cue, and so a new secret."""
    old, campaign_id, started_at = plan.recipe, _new_id(plan.vendor), _now()
    wishes = Wishes(
        plan.vendor,
        plan.model,
        old.style,
        wordings={kind: list(texts) for kind, texts in old.wordings.items()},
        encoding=old.encoding if isinstance(old, Paper) else "decimal",
        own_hints=isinstance(old, Paper) and not old.chained,
    )
    recipe = _design(wishes, keys, campaign_id, f"{started_at} {plan.url} {plan.model}")
    changes = {"id": campaign_id, "serial": serial, "started_at": started_at, "renews": plan.id}
    return plan.model_copy(update={**changes, "recipe": recipe})


def commit(plan: Plan, keys: Keys) -> Campaign:
    return Campaign.commit(plan, keys.seed(plan.id))


def _check(wishes: Wishes, signer: str) -> None:
    if wishes.style != "paper" and (wishes.own_hints or wishes.encoding != "decimal"):
        raise InputError(
            "--encoding and --own-hints belong to the paper style.", mend="Add --style paper."
        )
    if wishes.reserve and wishes.baseline:
        raise InputError("A reserve is never probed.", mend="Leave out --baseline.")
    if wishes.witness == signer:
        raise InputError(
            "A home cannot be its own witness.", mend="Give the signing.pub of another party's."
        )


def _check_model(model: str) -> None:
    if not re.fullmatch(MODEL_NAME, model):
        raise InputError(
            "--model is empty, or it or probe_model holds a space or a non-ASCII character.",
            mend="Give the model's name as the vendor's API takes it, or a pattern with *.",
        )
    if is_tuned(model):
        raise InputError(
            f"{model} is a customer's tuned model, which may have learned from your own logs.",
            mend="Probe a public model.",
        )


def _design(wishes: Wishes, keys: Keys, campaign_id: str, particulars: str) -> AnyRecipe:
    statement = f"dye4ai seed: {campaign_id} {particulars}"
    return design(
        wishes.style,
        Draw(keys.seed(campaign_id), b"cues\0"),
        wishes.wordings,
        statement=statement,
        signature=keys.signing_key.sign(statement.encode()),
        encoding=wishes.encoding,
        own_hints=wishes.own_hints,
    )


def _new_id(vendor: str) -> str:
    return f"{vendor}-{token_hex(4)}"


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
