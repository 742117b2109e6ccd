"""What a campaign's record comes to. The ledger keeps it, so that a status folds no record."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from math import inf
from typing import Literal

import msgspec

from dye4ai_proxy.ledger import campaigns, entries, summaries
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.record.history import History, Taken
from dye4ai_proxy.record.plan import Plan
from dye4ai_proxy.record.timeline import Timeline, timeline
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
    def of(cls, taken: Taken) -> LookStatus:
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
class Summary:
    standing: CampaignStatus
    """As far as the record alone can tell."""
    url: str
    last_plant_at: float
    """When it began, if no plant has been answered."""
    timeline: Timeline


def read(db: Database, stored: campaigns.Stored) -> Summary:
    return _kept(db, stored.id) or _of(_history(db, stored), stored.commitment)


def refresh(db: Database) -> None:
    for stored in campaigns.stored(db):
        if not _kept(db, stored.id):
            keep(db, _history(db, stored), stored.commitment)


def keep(db: Database, history: History, commitment: str) -> None:
    summaries.keep(db, history.plan.id, msgspec.json.encode(_of(history, commitment)).decode())


def date(seconds: float) -> str | None:
    if seconds == inf:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _kept(db: Database, campaign_id: str) -> Summary | None:
    # One that another version wrote is made again.
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(summaries.current(db, campaign_id) or "", type=Summary)
    return None


def _history(db: Database, stored: campaigns.Stored) -> History:
    return entries.history(db, Plan.model_validate_json(stored.plan))


def _of(history: History, commitment: str) -> Summary:
    plan, finding, last = history.plan, history.finding(), history.last_round
    tested = history.models.tested
    newer = any(model.newer for model in tested)
    standing = CampaignStatus(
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
        next_round_at=None,
        models_tested=[model.name for model in tested],
        newer_model_tested=newer,
        missing_controls=history.missing_controls,
        witnessed=history.receipt is not None,
        leaked_at=date(history.leaked_at),
        renews_at=None if history.ended else date(history.renewal_at),
        cautions=[NO_NEWER_MODEL] * (finding.verdict is Verdict.NOT_DETECTED and not newer),
        problems=[] if history.ended else _problems(history),
        started_at=plan.started_at,
        commitment=commitment,
    )
    last_plant_at = max(history.planted_at, default=history.committed_at)
    drawn = timeline(history, max([last_plant_at, *(one.at for one in history.rounds)]))
    # A dashboard has no room for more than one mark in each hundredth of its plot.
    dots = dict.fromkeys(dot._replace(x=round(dot.x), y=int(dot.y)) for dot in drawn.dots)
    return Summary(standing, plan.url, last_plant_at, replace(drawn, dots=list(dots)))


def _state(history: History) -> State:
    plan = history.plan
    if history.ended:
        return "ended"
    if plan.witness and not history.receipt:
        return "awaiting_witness"
    if history.planted < plan.plants:
        return "planting"
    return "in_reserve" if plan.reserve else "probing"


def _problems(history: History) -> list[str]:
    plan, last, problems = history.plan, history.last_round, []
    if _state(history) == "awaiting_witness":
        problems.append(f"It waits for its witness: run `dye4ai witness request {plan.id}`.")
    if last and any(
        t.look.account == "unrelated" and not history.is_unrelated(t) for t in last.sent
    ):
        problems.append("The probe key belongs to the account that plants. Use an unrelated one's.")
    if history.leaks:
        problems.append("The secret has leaked, so no later answer counts. Start a new campaign.")
    return problems
