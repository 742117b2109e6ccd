"""The periodic report: where the audit stood at a period's end. It holds no secret or answer."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from dye4ai_proxy.config import Config
from dye4ai_proxy.ledger import campaigns, entries, requests, tallies, watched
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.ledger.requests import DAY
from dye4ai_proxy.record.history import History
from dye4ai_proxy.record.plan import Plan
from dye4ai_proxy.record.timeline import timeline
from dye4ai_proxy.report.pages import render
from dye4ai_proxy.verdict.rules import ENOUGH_ANSWERS


class Day(NamedTuple):
    at: int
    blind: str | None
    """Why nothing could have been found out on this day."""


@dataclass(frozen=True)
class VendorPeriod:
    name: str
    histories: list[History]
    days: list[Day]
    counts: dict[tallies.Kind, Counter[str]]
    spend: requests.Spend

    @property
    def blind(self) -> Counter[str]:
        return Counter(day.blind for day in self.days if day.blind)


def periodic_report(db: Database, config: Config, days: range, now: float) -> str:
    """`days` are counted from 1970, in UTC."""
    until = min(days.stop * DAY, now)
    plans = (Plan.model_validate_json(stored.plan) for stored in campaigns.stored(db))
    histories = [
        history
        for history in (entries.history(db, plan, until) for plan in plans)
        if history.committed_at < until and history.ended_at >= days.start * DAY
    ]
    vendors = []
    for name in dict.fromkeys([*config.vendors, *(one.plan.vendor for one in histories)]):
        its, at_work = [one for one in histories if one.plan.vendor == name], watched.days(db, name)
        vendors.append(
            VendorPeriod(
                name,
                its,
                [Day(day * DAY, _blindness(day, its, day in at_work)) for day in days],
                tallies.of_vendor(db, name, days),
                requests.spent(db, name, days),
            )
        )
    return render(
        "periodic.html",
        start=days.start * DAY,
        last=(days.stop - 1) * DAY,
        vendors=vendors,
        budget=config.budget,
        timeline=lambda history: timeline(history, min(until, history.ended_at)),
    )


def _blindness(day: int, histories: list[History], at_work: bool) -> str | None:
    start, end = day * DAY, (day + 1) * DAY
    live = [
        history
        for history in histories
        if history.committed_at < end and history.ended_at >= start and not history.plan.reserve
    ]
    if not live:
        return "no campaign was running"
    latest = [
        next((r for r in reversed(one.rounds) if r.at < end and r.occasion != "new_model"), None)
        for one in live
    ]
    answered = [r for r in latest if r and r.clean_answers >= ENOUGH_ANSWERS]
    if not at_work and not any(round_.at >= start for round_ in answered):
        return "the daemon was down, paused or held up"
    return "probes were failing" if any(latest) and not answered else None
