"""Every request that we send, and the hard budget that each is charged to before it leaves."""

import json
from typing import Literal, NamedTuple

from dye4ai_proxy.config import Budget
from dye4ai_proxy.conversation import Skip, Skipped
from dye4ai_proxy.ledger import campaigns
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.record.facts import Attempt

DAY = 86_400

_OF_ERRAND = "FROM requests WHERE campaign_id = ? AND purpose = ? AND subject = ? AND place = ?"


class Errand(NamedTuple):
    """What a request is for. `subject` is the number of its plant or look."""

    campaign_id: str
    purpose: Literal["plant", "probe", "models"]
    subject: int
    place: int = 0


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
    reply_sha256: str
    cache_headers: str
    """In JSON."""


class Spend(NamedTuple):
    requests: int = 0
    tokens: int = 0


def today(db: Database) -> int:
    return int(db.now() // DAY)


def spent_today(db: Database, vendor: str) -> Spend:
    return spent(db, vendor, range(day := today(db), day + 1))


def spent(db: Database, vendor: str, days: range) -> Spend:
    sql = "SELECT SUM(requests), SUM(tokens) FROM spend WHERE vendor = ? AND day >= ? AND day < ?"
    return Spend(*(int(total or 0) for total in db.run(sql, vendor, days.start, days.stop)[0]))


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

    Nothing is sent without this, so it is also where a pause or a campaign's end takes hold.
    """
    if campaigns.is_paused(db):
        raise Skipped(Skip.PAUSED)
    if campaigns.has_ended(db, errand.campaign_id):
        raise Skipped(Skip.NO_CAMPAIGN)
    day = today(db)
    used = spent(db, vendor, range(day, day + 1))
    if used.requests >= budget.requests_per_day or used.tokens + tokens > budget.tokens_per_day:
        raise Skipped(Skip.BUDGET)
    _charge(db, vendor, day, Spend(1, tokens))
    attempt = db.value(f"SELECT COUNT(*) {_OF_ERRAND}", *errand) + 1
    db.insert(
        "requests",
        **errand._asdict(),
        attempt=attempt,
        endpoint=endpoint,
        key_fingerprint=key_fingerprint,
        sent_at=db.now(),
        tokens=tokens,
    )
    return Reservation(errand, attempt, vendor, day, tokens)


def settle(db: Database, reservation: Reservation, tokens: int, receipt: Receipt | None) -> None:
    """Replace the reserved cost with the true one. Unsettled, it stays charged in full."""
    _charge(db, reservation.vendor, reservation.day, Spend(0, tokens - reservation.tokens))
    key = {**reservation.errand._asdict(), "attempt": reservation.attempt}
    answered = {"answered_at": db.now(), **receipt._asdict()} if receipt else {}
    db.update("requests", key, tokens=tokens, **answered)


def attempts(db: Database, errand: Errand) -> tuple[Attempt, ...]:
    fields = Attempt.__struct_fields__
    rows = db.run(f"SELECT {', '.join(fields)} {_OF_ERRAND} ORDER BY attempt", *errand)
    named = (dict(zip(fields, row, strict=True)) for row in rows)
    return tuple(
        Attempt(**row | {"cache_headers": json.loads(row["cache_headers"] or "{}")})
        for row in named
    )


def last_status(db: Database, campaign_id: str, purpose: str, subject: int) -> int | None:
    """Return how the vendor answered the last request for one plant or look."""
    sql = """
        SELECT status FROM requests WHERE campaign_id = ? AND purpose = ? AND subject = ?
        ORDER BY sent_at DESC LIMIT 1
    """
    status: int | None = db.value(sql, campaign_id, purpose, subject)
    return status


def _charge(db: Database, vendor: str, day: int, cost: Spend) -> None:
    sql = """
        INSERT INTO spend (vendor, day, requests, tokens) VALUES (?, ?, ?, ?)
        ON CONFLICT (vendor, day) DO UPDATE
        SET requests = spend.requests + excluded.requests, tokens = spend.tokens + excluded.tokens
    """
    db.run(sql, vendor, day, *cost)
