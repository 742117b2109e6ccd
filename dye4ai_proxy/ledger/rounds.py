"""Probe rounds. A campaign has one open round at most, and one worker holds it."""

from typing import NamedTuple

from dye4ai_proxy.ledger import campaigns, leases
from dye4ai_proxy.ledger.database import Database, Value
from dye4ai_proxy.record.facts import Occasion


class Round(NamedTuple):
    number: int
    occasion: Occasion
    resumed: bool


def claim(
    db: Database, campaign_id: str, occasion: Occasion, interval: float, worker: str
) -> Round | None:
    """Take over an unfinished round, or open a new one. Return None if neither can be done now."""
    now = db.now()
    sql = """
        SELECT number, occasion, worker, lease_until FROM rounds
        WHERE campaign_id = ? AND finished_at IS NULL
    """
    for number, its_occasion, holder, lease_until in db.run(sql, campaign_id):
        if lease_until > now and (holder or occasion != "manual"):
            return None
        key: dict[str, Value] = {"campaign_id": campaign_id, "number": number}
        db.update("rounds", key, worker=worker, lease_until=leases.expiry(db))
        return Round(number, its_occasion, resumed=True)
    if occasion == "scheduled":
        if campaigns.next_round_at(db, campaign_id) > now:
            return None
        campaigns.set_next_round(db, campaign_id, interval)
    number = db.next_number("rounds", campaign_id)
    db.insert(
        "rounds",
        campaign_id=campaign_id,
        number=number,
        occasion=occasion,
        worker=worker,
        lease_until=leases.expiry(db),
        started_at=now,
    )
    return Round(number, occasion, resumed=False)


def put_off(db: Database, campaign_id: str, number: int, problem: str, seconds: float) -> None:
    """Let go of a round that cannot go on now. The scheduler resumes it after `seconds`."""
    key: dict[str, Value] = {"campaign_id": campaign_id, "number": number}
    db.update("rounds", key, problem=problem, worker=None, lease_until=db.now() + seconds)


def finish(db: Database, campaign_id: str, number: int, problem: str | None) -> None:
    key: dict[str, Value] = {"campaign_id": campaign_id, "number": number}
    db.update("rounds", key, problem=problem, finished_at=db.now())


def open_since(db: Database, campaign_id: str) -> float | None:
    sql = "SELECT started_at FROM rounds WHERE campaign_id = ? AND finished_at IS NULL"
    started_at: float | None = db.value(sql, campaign_id)
    return started_at


def last_problem(db: Database, campaign_id: str) -> str | None:
    sql = "SELECT problem FROM rounds WHERE campaign_id = ? ORDER BY number DESC LIMIT 1"
    problem: str | None = db.value(sql, campaign_id)
    return problem
