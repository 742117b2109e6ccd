"""Campaigns, their due times, and the switch that pauses them all."""

from collections.abc import Collection
from math import inf
from typing import NamedTuple

from dye4ai_proxy.errors import LedgerError
from dye4ai_proxy.ledger import events, leases
from dye4ai_proxy.ledger.database import Database


class Stored(NamedTuple):
    id: str
    plan: str
    commitment: str
    nonce: str | None
    """None until the campaign has begun, and empty if it has no witness."""


class Due(NamedTuple):
    """What a running campaign is ready for now."""

    campaign_id: str
    planted: int
    plant: bool
    round: bool
    upkeep: bool
    held_up: bool


_STORED = f"SELECT {', '.join(Stored._fields)} FROM campaigns"


def is_paused(db: Database) -> bool:
    return db.value("SELECT 1 FROM switches WHERE name = 'paused'") is not None


def set_paused(db: Database, paused: bool) -> None:
    db.run("DELETE FROM switches WHERE name = 'paused'")
    if paused:
        db.insert("switches", name="paused")
        events.add(db, "paused", "Planting and probing were paused.")
    else:
        events.add(db, "resumed", "Planting and probing were resumed.")


def next_serial(db: Database) -> int:
    return int(db.value("SELECT COUNT(*) FROM campaigns")) + 1


def add(db: Database, campaign: Stored, serial: int, renews: str | None) -> None:
    if serial != next_serial(db):
        raise LedgerError(
            "Another campaign started while this plan was shown.", mend="Run the command again."
        )
    db.insert(
        "campaigns",
        **campaign._asdict(),
        serial=serial,
        renews=renews,
        ended=False,
        next_plant_at=inf,
        next_round_at=inf,
        next_upkeep_at=db.now(),
    )


def stored(db: Database) -> list[Stored]:
    return [Stored(*row) for row in db.run(f"{_STORED} ORDER BY serial")]


def begun(db: Database, but: Collection[str]) -> list[Stored]:
    ids = db.run("SELECT id FROM campaigns WHERE nonce IS NOT NULL ORDER BY serial")
    return [Stored(*db.run(f"{_STORED} WHERE id = ?", id_)[0]) for (id_,) in ids if id_ not in but]


def count_begun(db: Database) -> int:
    return int(db.value("SELECT COUNT(nonce) FROM campaigns"))


def commitments(db: Database) -> list[str]:
    return [one for (one,) in db.run("SELECT commitment FROM campaigns ORDER BY serial")]


def set_nonce(db: Database, campaign_id: str, nonce: str) -> None:
    db.update("campaigns", {"id": campaign_id}, nonce=nonce)


def end(db: Database, campaign_id: str) -> None:
    db.update("campaigns", {"id": campaign_id}, ended=True)


def has_ended(db: Database, campaign_id: str) -> bool:
    return bool(db.value("SELECT ended FROM campaigns WHERE id = ?", campaign_id))


def successor(db: Database, campaign_id: str) -> str | None:
    found: str | None = db.value("SELECT id FROM campaigns WHERE renews = ?", campaign_id)
    return found


def ancestor(db: Database, campaign_id: str | None, generations: int) -> str | None:
    for _ in range(generations):
        campaign_id = db.value("SELECT renews FROM campaigns WHERE id = ?", campaign_id)
    return campaign_id


def due(db: Database) -> list[Due]:
    now = db.now()
    rows = db.run(
        """
        SELECT c.id,
               (SELECT COUNT(*) FROM plants WHERE state = 'planted' AND campaign_id = c.id),
               c.next_plant_at <= ?,
               COALESCE(r.lease_until, c.next_round_at) <= ?,
               c.next_upkeep_at <= ?,
               r.problem IS NOT NULL
        FROM campaigns c
        LEFT JOIN rounds r ON r.campaign_id = c.id AND r.finished_at IS NULL
        WHERE c.ended = 0 AND c.nonce IS NOT NULL
        ORDER BY c.serial
        """,
        now,
        now,
        now,
    )
    return [Due(name, planted, *map(bool, ready)) for name, planted, *ready in rows]


def claim_upkeep(db: Database, campaign_id: str, interval: float) -> bool:
    now = db.now()
    sql = "UPDATE campaigns SET next_upkeep_at = ? WHERE id = ? AND next_upkeep_at <= ? RETURNING 1"
    return bool(db.run(sql, now + interval, campaign_id, now))


def pull_in(db: Database, campaign_id: str, *, plant: float, round_: float, upkeep: float) -> None:
    """Cap what is left of each wait. A clock that was ahead has set them too far off."""
    now = db.now()
    for table, key, column, wait in (
        ("campaigns", "id", "next_round_at", round_),
        ("campaigns", "id", "next_plant_at", plant),
        ("campaigns", "id", "next_upkeep_at", upkeep),
        ("rounds", "campaign_id", "lease_until", leases.LEASE_SECONDS),
        ("plants", "campaign_id", "lease_until", leases.LEASE_SECONDS),
    ):
        sql = f"UPDATE {table} SET {column} = ? WHERE {key} = ? AND {column} > ? AND {column} < ?"
        db.run(sql, now + wait, campaign_id, now + wait, inf)


def next_round_at(db: Database, campaign_id: str) -> float:
    return float(db.value("SELECT next_round_at FROM campaigns WHERE id = ?", campaign_id))


def set_next_round(db: Database, campaign_id: str, seconds: float) -> None:
    db.update("campaigns", {"id": campaign_id}, next_round_at=db.now() + seconds)


def set_next_plant(db: Database, campaign_id: str, seconds: float) -> None:
    db.update("campaigns", {"id": campaign_id}, next_plant_at=db.now() + seconds)


def set_next_upkeep(db: Database, campaign_id: str, seconds: float) -> None:
    db.update("campaigns", {"id": campaign_id}, next_upkeep_at=db.now() + seconds)
