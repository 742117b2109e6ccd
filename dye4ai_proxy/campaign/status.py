"""Where every campaign and vendor stands. It shows no secret and no probe's answer."""

from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from typing import Literal

from dye4ai_proxy.campaign.opening import obstacle
from dye4ai_proxy.config import Config
from dye4ai_proxy.ledger import campaigns, entries, plants, requests, rounds, tallies
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.record.history import History, Taken
from dye4ai_proxy.record.plan import Plan
from dye4ai_proxy.verdict.rules import Verdict

NO_NEWER_MODEL = (
    "No model newer than the plants has been tested, and an older one cannot have learned them."
)

type State = Literal["awaiting_witness", "planting", "probing", "in_reserve", "ended"]


@dataclass(frozen=True)
class LookStatus:
    number: int
    account: str
    model: str
    clean: int
    flagged: int
    invalid: int
    recall: dict[str, int]

    @classmethod
    def of(cls, taken: Taken) -> "LookStatus":
        look, result = taken.look, taken.result
        counts = result.clean, result.flagged, result.invalid
        return cls(look.number, look.account, look.model, *counts, result.recall)


@dataclass(frozen=True)
class CampaignStatus:
    id: str
    vendor: str
    style: str
    mode: str
    model: str
    state: State
    planted: int
    target: int
    verdict: Verdict
    p_value: float
    p_family: float
    alpha: float
    reason: str
    secret_size: int
    looks: int
    last_round: list[LookStatus]
    last_round_at: str | None
    next_round_at: str | None
    models_tested: list[str]
    newer_model_tested: bool
    missing_controls: list[str]
    witnessed: bool
    leaked_at: str | None
    renews_at: str | None
    cautions: list[str]
    problems: list[str]
    started_at: str
    commitment: str


@dataclass(frozen=True)
class VendorStatus:
    name: str
    requests_seen: int
    conversations_seen: int
    conversations_dyed: int
    skipped: dict[str, int]
    """Conversations that were followed to their end, by the reason that they carry no dye."""
    unfollowed: dict[str, int]
    """Requests that the tap let pass unread, by reason."""
    unenrolled_keys: dict[str, int]
    spent_today: dict[str, int]
    budget: dict[str, int]


@dataclass(frozen=True)
class Status:
    running: bool
    paused: bool
    campaigns: list[CampaignStatus]
    vendors: list[VendorStatus]


def status(db: Database, config: Config, *, running: bool) -> Status:
    return Status(
        running=running,
        paused=campaigns.is_paused(db),
        campaigns=[of_campaign(db, config, stored) for stored in campaigns.stored(db)],
        vendors=[_vendor(db, config, name) for name in config.vendors],
    )


def of_campaign(db: Database, config: Config, stored: campaigns.Stored) -> CampaignStatus:
    plan = Plan.model_validate_json(stored.plan)
    history = entries.history(db, plan)
    finding, last, tested = history.finding(), history.last_round, history.models.tested
    newer = any(model.newer for model in tested)
    return CampaignStatus(
        id=plan.id,
        vendor=plan.vendor,
        style=plan.recipe.style,
        mode=plan.mode,
        model=plan.model,
        state=_state(history),
        planted=history.planted,
        target=plan.plants,
        verdict=finding.verdict,
        p_value=finding.p_value,
        p_family=history.p_family(finding.p_value),
        alpha=plan.alpha,
        reason=finding.reason,
        secret_size=plan.recipe.secret_size,
        looks=len(history.taken),
        last_round=[LookStatus.of(taken) for taken in last.sent] if last else [],
        last_round_at=date(last.at) if last else None,
        next_round_at=None if history.ended else date(campaigns.next_round_at(db, plan.id)),
        models_tested=[model.name for model in tested],
        newer_model_tested=newer,
        missing_controls=history.missing_controls,
        witnessed=history.receipt is not None,
        leaked_at=date(history.leaked_at),
        renews_at=None
        if history.ended or campaigns.successor(db, plan.id)
        else date(history.renewal_at),
        cautions=[NO_NEWER_MODEL] * (finding.verdict is Verdict.NOT_DETECTED and not newer),
        problems=[] if history.ended else _problems(db, config, history),
        started_at=plan.started_at,
        commitment=stored.commitment,
    )


def _state(history: History) -> State:
    plan = history.plan
    if history.ended:
        return "ended"
    if plan.witness and not history.receipt:
        return "awaiting_witness"
    if history.planted < plan.plants:
        return "planting"
    return "in_reserve" if plan.reserve else "probing"


def _problems(db: Database, config: Config, history: History) -> list[str]:
    plan, last = history.plan, history.last_round
    problems = [
        obstacle(plan, config),
        plants.last_problem(db, plan.id),
        rounds.last_problem(db, plan.id),
    ]
    if _state(history) == "awaiting_witness":
        problems.append(f"It waits for its witness: run `dye4ai witness request {plan.id}`.")
    if last and any(
        t.look.account == "unrelated" and not history.is_unrelated(t) for t in last.sent
    ):
        problems.append("The probe key belongs to the account that plants. Use an unrelated one's.")
    if history.leaks:
        problems.append("The secret has leaked, so no later answer counts. Start a new campaign.")
    return [problem for problem in problems if problem]


def _vendor(db: Database, config: Config, name: str) -> VendorStatus:
    counts = tallies.of_vendor(db, name)
    return VendorStatus(
        name=name,
        requests_seen=counts["total"].get("requests", 0),
        conversations_seen=counts["total"].get("conversations", 0),
        conversations_dyed=counts["total"].get("dyed", 0),
        skipped=dict(counts["skipped"]),
        unfollowed=dict(counts["unfollowed"]),
        unenrolled_keys=dict(counts["unenrolled_keys"]),
        spent_today=requests.spent_today(db, name)._asdict(),
        budget={"requests": config.budget.requests_per_day, "tokens": config.budget.tokens_per_day},
    )


def date(seconds: float) -> str | None:
    if seconds == inf:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
