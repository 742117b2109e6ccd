"""Campaigns, their due times, and the switch that pauses them all."""

import time
from typing import NamedTuple

from dye4ai_proxy.errors import LedgerError
from dye4ai_proxy.ledger.database import Database


class Stored(NamedTuple):
    plan: str
    commitment: str


class Due(NamedTuple):
    """What a campaign is ready for now."""

    campaign_id: str
    planted: int
    plant: bool
    round: bool


def is_paused(db: Database) -> bool:
    return db.value("SELECT 1 FROM switches WHERE name = 'paused'") is not None


def set_paused(db: Database, paused: bool) -> None:
    db.run("DELETE FROM switches WHERE name = 'paused'")
    if paused:
        db.insert("switches", name="paused")


def next_serial(db: Database) -> int:
    return int(db.value("SELECT COUNT(*) FROM campaigns")) + 1


def add(
    db: Database, campaign_id: str, serial: int, vendor: str, stored: Stored, first_round_in: float
) -> None:
    if serial != next_serial(db):
        raise LedgerError(
            "Another campaign started while this plan was shown.", mend="Run the command again."
        )
    db.insert(
        "campaigns",
        id=campaign_id,
        serial=serial,
        vendor=vendor,
        plan=stored.plan,
        commitment=stored.commitment,
        next_plant_at=time.time(),
        next_round_at=time.time() + first_round_in,
    )


def stored(db: Database, after_serial: int = 0) -> list[Stored]:
    sql = "SELECT plan, commitment FROM campaigns WHERE serial > ? ORDER BY serial"
    return [Stored(*row) for row in db.run(sql, after_serial)]


def due(db: Database) -> list[Due]:
    now = time.time()
    rows = db.run(
        """
        SELECT c.id,
               (SELECT COUNT(*) FROM plants WHERE state = 'planted' AND campaign_id = c.id),
               c.next_plant_at <= ?,
               COALESCE(r.lease_until, c.next_round_at) <= ?
        FROM campaigns c
        LEFT JOIN rounds r ON r.campaign_id = c.id AND r.finished_at IS NULL
        ORDER BY c.serial
        """,
        now,
        now,
    )
    return [Due(name, planted, bool(plant), bool(round_)) for name, planted, plant, round_ in rows]


def next_round_at(db: Database, campaign_id: str) -> float:
    return float(db.value("SELECT next_round_at FROM campaigns WHERE id = ?", campaign_id))


def set_next_round(db: Database, campaign_id: str, seconds: float) -> None:
    db.update("campaigns", {"id": campaign_id}, next_round_at=time.time() + seconds)


def set_next_plant(db: Database, campaign_id: str, seconds: float) -> None:
    db.update("campaigns", {"id": campaign_id}, next_plant_at=time.time() + seconds)
