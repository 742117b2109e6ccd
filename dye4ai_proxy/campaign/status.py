"""Where every campaign and vendor stands. It shows no secret and no probe's answer."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from dye4ai_proxy.campaign.plan import Plan, obstacle
from dye4ai_proxy.config import Config
from dye4ai_proxy.ledger import campaigns, looks, plants, requests, rounds, tallies
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.verdict.rules import Coverage, Look, Verdict, judge


@dataclass(frozen=True)
class LookStatus:
    number: int
    account: str
    model: str
    clean: int
    flagged: int
    invalid: int
    recall: dict[str, int]


@dataclass(frozen=True)
class CampaignStatus:
    id: str
    vendor: str
    style: str
    mode: str
    model: str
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
    next_round_at: str
    missing_controls: list[str]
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
        campaigns=[_campaign(db, config, stored) for stored in campaigns.stored(db)],
        vendors=[_vendor(db, config, name) for name in config.vendors],
    )


def _campaign(db: Database, config: Config, stored: campaigns.Stored) -> CampaignStatus:
    plan = Plan.model_validate_json(stored.plan)
    scored = looks.scored(db, plan.id)
    last = rounds.last_finished(db, plan.id)
    latest = [
        (look, result)
        for look, result in scored
        if last and look.round == last.number and not look.pooled_from
    ]
    deciding = [result for look, result in latest if look.account == "unrelated"]
    coverage = Coverage(
        planted=plants.planted(db, plan.id),
        target=plan.plants,
        planted_before_last_round=last.planted_before if last else 0,
        clean_answers_in_last_round=sum(r.clean for r in deciding or [r for _, r in latest]),
    )
    finding = judge(
        [
            Look(look.number, r.unrelated, r.baseline, r.p_clean, r.p_flagged, r.p_decoy)
            for look, r in scored
        ],
        coverage,
        plan.alpha,
    )
    problems = [
        obstacle(plan, config),
        plants.last_problem(db, plan.id),
        rounds.last_problem(db, plan.id),
        "The probe key belongs to the account that plants. Use an unrelated account's."
        if any(not result.unrelated for result in deciding)
        else None,
    ]
    return CampaignStatus(
        id=plan.id,
        vendor=plan.vendor,
        style=plan.recipe.style,
        mode=plan.mode,
        model=plan.model,
        planted=coverage.planted,
        target=plan.plants,
        verdict=finding.verdict,
        p_value=finding.p_value,
        p_family=min(1.0, finding.p_value * plan.serial * (plan.serial + 1)),
        alpha=plan.alpha,
        reason=finding.reason,
        secret_size=plan.recipe.secret_size,
        looks=len(scored),
        last_round=[
            LookStatus(
                look.number,
                look.account,
                look.model,
                r.clean,
                r.flagged,
                r.invalid,
                json.loads(r.recall),
            )
            for look, r in latest
        ],
        last_round_at=_date(last.finished_at) if last else None,
        next_round_at=_date(campaigns.next_round_at(db, plan.id)),
        missing_controls=_missing_controls([result for _, result in scored]),
        problems=[problem for problem in problems if problem],
        started_at=plan.started_at,
        commitment=stored.commitment,
    )


def _missing_controls(results: Sequence[looks.Result]) -> list[str]:
    taken = {
        "baseline": any(result.baseline and result.clean for result in results),
        "decoy": any(result.decoy for result in results),
        "unrelated_account": any(result.unrelated and result.clean for result in results),
    }
    return [control for control, present in taken.items() if not present]


def _vendor(db: Database, config: Config, name: str) -> VendorStatus:
    counts = tallies.of_vendor(db, name)
    return VendorStatus(
        name=name,
        requests_seen=counts["total"].get("requests", 0),
        conversations_seen=counts["total"].get("conversations", 0),
        conversations_dyed=counts["total"].get("dyed", 0),
        skipped=counts["skipped"],
        unfollowed=counts["unfollowed"],
        unenrolled_keys=counts["unenrolled_keys"],
        spent_today=requests.spent_today(db, name)._asdict(),
        budget={"requests": config.budget.requests_per_day, "tokens": config.budget.tokens_per_day},
    )


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
