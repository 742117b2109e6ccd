"""Every request that we send, and the hard budget that each is charged to before it leaves."""

import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

from dye4ai_proxy.config import Budget
from dye4ai_proxy.conversation import Skip, Skipped
from dye4ai_proxy.ledger import campaigns, probes
from dye4ai_proxy.ledger.database import Database

DAY = 86_400


class Errand(NamedTuple):
    """What a request is for. `subject` is the number of its plant, probe or round."""

    campaign_id: str
    purpose: Literal["plant", "probe", "models"]
    subject: int


class Reservation(NamedTuple):
    errand: Errand
    attempt: int
    vendor: str
    day: int
    tokens: int


class Receipt(NamedTuple):
    """What came back. A reply may quote the employee, so only its hash is kept."""

    status: int
    request_id: str | None
    served_model: str | None
    organization: str | None
    cache_signs: str | None
    reply_sha256: str


class Spend(NamedTuple):
    requests: int = 0
    tokens: int = 0


def spent_today(db: Database, vendor: str) -> Spend:
    return _spent(db, vendor, int(time.time() // DAY))


def reserve(
    db: Database,
    errand: Errand,
    *,
    vendor: str,
    budget: Budget,
    tokens: int,
    endpoint: str,
    key_fingerprint: str | None,
) -> Reservation:
    """Record a request and charge the most that it can cost, or raise Skipped.

    Nothing is sent without this, so it is also where a pause takes hold.
    """
    if campaigns.is_paused(db):
        raise Skipped(Skip.PAUSED)
    now = time.time()
    day = int(now // DAY)
    spent = _spent(db, vendor, day)
    if spent.requests >= budget.requests_per_day or spent.tokens + tokens > budget.tokens_per_day:
        raise Skipped(Skip.BUDGET)
    _charge(db, vendor, day, Spend(1, tokens))
    sql = "SELECT COUNT(*) FROM requests WHERE campaign_id = ? AND purpose = ? AND subject = ?"
    attempt = db.value(sql, *errand) + 1
    db.insert(
        "requests",
        **errand._asdict(),
        attempt=attempt,
        endpoint=endpoint,
        key_fingerprint=key_fingerprint,
        sent_at=now,
        tokens=tokens,
    )
    if errand.purpose == "probe":
        probes.mark_sent(db, errand.campaign_id, errand.subject)
    return Reservation(errand, attempt, vendor, day, tokens)


def settle(db: Database, reservation: Reservation, tokens: int, receipt: Receipt | None) -> None:
    """Replace the reserved cost with the true one. Unsettled, it stays charged in full."""
    _charge(db, reservation.vendor, reservation.day, Spend(0, tokens - reservation.tokens))
    key = {**reservation.errand._asdict(), "attempt": reservation.attempt}
    answered = {"answered_at": time.time(), **receipt._asdict()} if receipt else {}
    db.update("requests", key, tokens=tokens, **answered)


def shares_account_with_plants(db: Database, campaign_id: str, numbers: Iterable[int]) -> bool:
    """Tell whether these probes used a key or an organisation that also planted."""
    select = "SELECT DISTINCT key_fingerprint, organization FROM requests WHERE campaign_id = ?"
    planting = db.run(f"{select} AND purpose = 'plant'", campaign_id)
    probing = [
        row
        for number in numbers
        for row in db.run(f"{select} AND purpose = 'probe' AND subject = ?", campaign_id, number)
    ]
    return bool(set().union(*planting) & set().union(*probing) - {None})


def _spent(db: Database, vendor: str, day: int) -> Spend:
    rows = db.run("SELECT requests, tokens FROM spend WHERE vendor = ? AND day = ?", vendor, day)
    return Spend(*rows[0]) if rows else Spend()


def _charge(db: Database, vendor: str, day: int, cost: Spend) -> None:
    sql = """
        INSERT INTO spend (vendor, day, requests, tokens) VALUES (?, ?, ?, ?)
        ON CONFLICT (vendor, day) DO UPDATE
        SET requests = spend.requests + excluded.requests, tokens = spend.tokens + excluded.tokens
    """
    db.run(sql, vendor, day, *cost)
