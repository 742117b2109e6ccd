"""Looks: numbered before their probes are sent, and scored once, when the last is answered."""

from typing import NamedTuple

from dye4ai_proxy.ledger.database import Database


class Planned(NamedTuple):
    number: int
    round: int
    account: str
    model: str
    pooled_from: int | None = None
    """Set on a look that sends nothing, but pools the scheduled rounds from this one on."""


class Result(NamedTuple):
    unrelated: bool
    baseline: bool
    p_clean: float
    p_flagged: float
    p_decoy: float
    clean: int
    flagged: int
    invalid: int
    decoy: int
    recall: str


def add(
    db: Database,
    campaign_id: str,
    round_number: int,
    account: str,
    model: str,
    pooled_from: int | None = None,
) -> int:
    look = Planned(db.next_number("looks", campaign_id), round_number, account, model, pooled_from)
    db.insert("looks", campaign_id=campaign_id, **look._asdict())
    return look.number


def any_in(db: Database, campaign_id: str, round_number: int) -> bool:
    sql = "SELECT 1 FROM looks WHERE campaign_id = ? AND round = ?"
    return db.value(sql, campaign_id, round_number) is not None


def unscored(db: Database, campaign_id: str) -> list[Planned]:
    sql = f"""
        SELECT {", ".join(Planned._fields)} FROM looks
        WHERE campaign_id = ? AND p_clean IS NULL ORDER BY number
    """
    return [Planned(*row) for row in db.run(sql, campaign_id)]


def scheduled_between(db: Database, campaign_id: str, first: int, last: int) -> list[Planned]:
    """Return the looks that a pool of these rounds may hold."""
    sql = """
        SELECT l.number, l.round, l.account, l.model FROM looks l
        JOIN rounds r ON r.campaign_id = l.campaign_id AND r.number = l.round
        WHERE l.campaign_id = ? AND l.round BETWEEN ? AND ?
          AND r.kind = 'scheduled' AND l.pooled_from IS NULL
        ORDER BY l.number
    """
    return [Planned(*row) for row in db.run(sql, campaign_id, first, last)]


def record(db: Database, campaign_id: str, number: int, result: Result) -> None:
    db.update("looks", {"campaign_id": campaign_id, "number": number}, **result._asdict())


def scored(db: Database, campaign_id: str) -> list[tuple[Planned, Result]]:
    sql = f"""
        SELECT {", ".join(Planned._fields + Result._fields)} FROM looks
        WHERE campaign_id = ? AND p_clean IS NOT NULL ORDER BY number
    """
    split = len(Planned._fields)
    return [(Planned(*row[:split]), Result(*row[split:])) for row in db.run(sql, campaign_id)]
