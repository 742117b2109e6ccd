"""Audit events and alerts, and how far each channel has been told of them.

An event holds our own words and names alone: none of an employee's, and none of a vendor's.
"""

import json
import os
import socket
from typing import Literal, NamedTuple

from dye4ai_proxy.ledger.database import Database, Value

BACKLOG_SECONDS = 86_400
"""A new channel is told of this much of the past."""
BATCH = 200

type Kind = Literal[
    "started",
    "planted",
    "probed",
    "ended",
    "exported",
    "leaked",
    "paused",
    "resumed",
    "capturing",
    "alert",
]


class Event(NamedTuple):
    number: int
    at: float
    kind: Kind
    node: str
    user: str
    message: str
    details: dict[str, Value]


def new(kind: Kind, at: float, message: str, **details: Value) -> Event:
    """Return an event that is in no ledger, and so has no number."""
    user = os.environ.get("SUDO_USER") or os.environ.get("USER") or str(os.getuid())
    return Event(0, at, kind, socket.gethostname(), user, message, details)


def add(db: Database, /, kind: Kind, message: str, **details: Value) -> None:
    event = new(kind, db.now(), message)
    db.insert(
        "events",
        number=last_number(db) + 1,
        at=event.at,
        kind=kind,
        node=event.node,
        actor=event.user,
        message=message,
        details=json.dumps(details),
    )


def last_number(db: Database) -> int:
    return int(db.value("SELECT MAX(number) FROM events") or 0)


def after(db: Database, number: int, limit: int = BATCH) -> list[Event]:
    sql = """
        SELECT number, at, kind, node, actor, message, details FROM events
        WHERE number > ? ORDER BY number LIMIT ?
    """
    rows = db.run(sql, number, limit)
    return [Event._make([*row, json.loads(details)]) for *row, details in rows]


def latest(db: Database, count: int) -> list[Event]:
    return after(db, last_number(db) - count, count)


def claim(db: Database, channel: str, seconds: float) -> list[Event] | None:
    """Return a channel's next events and hold it for so long, or None if another node holds it."""
    now = db.now()
    if not db.value("SELECT 1 FROM cursors WHERE channel = ?", channel):
        stale = db.value("SELECT MAX(number) FROM events WHERE at < ?", now - BACKLOG_SECONDS)
        db.insert("cursors", channel=channel, number=stale or 0, lease_until=0)
    sql = "SELECT number, lease_until FROM cursors WHERE channel = ?"
    ((number, lease_until),) = db.run(sql, channel)
    # A lease that ends later than a new one would was set by a clock that has since gone back.
    if now < lease_until <= now + seconds:
        return None
    if due := after(db, number):
        db.update("cursors", {"channel": channel}, lease_until=now + seconds)
    return due


def advance(db: Database, channel: str, number: int) -> None:
    """Note that a channel has been told of all up to `number`, and let go of it."""
    db.update("cursors", {"channel": channel}, number=number, lease_until=0)


def conditions(db: Database) -> dict[str, str]:
    """Return the state in which each condition was last announced."""
    return dict(db.run("SELECT name, state FROM conditions"))


def set_condition(db: Database, name: str, state: str | None) -> None:
    db.run("DELETE FROM conditions WHERE name = ?", name)
    if state:
        db.insert("conditions", name=name, state=state)
