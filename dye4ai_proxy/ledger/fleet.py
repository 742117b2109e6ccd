"""The nodes that share a ledger, and the fingerprints of the keys that they must all hold."""

import socket
from collections.abc import Mapping

from dye4ai_proxy.errors import KeysDiffer
from dye4ai_proxy.ledger.database import Database

FORGET_SECONDS = 7 * 86_400


def admit(db: Database, fingerprints: Mapping[str, str]) -> None:
    """The first node to write sets the fingerprints, and every later one must match them."""
    known: dict[str, str] = dict(db.run("SELECT name, fingerprint FROM fingerprints"))
    if differing := [name for name, own in fingerprints.items() if known.get(name, own) != own]:
        raise KeysDiffer(
            f"This node's {' and '.join(differing)} and the fleet's differ, so it sends nothing.",
            mend="Run `dye4ai backup --no-ledger` on another node, and restore that in a new home.",
        )
    for name in fingerprints.keys() - known.keys():
        db.insert("fingerprints", name=name, fingerprint=fingerprints[name])


def forget(db: Database, name: str) -> None:
    db.run("DELETE FROM fingerprints WHERE name = ?", name)


def report_in(db: Database) -> None:
    name, now = socket.gethostname(), db.now()
    db.run("DELETE FROM nodes WHERE name = ? OR seen_at < ?", name, now - FORGET_SECONDS)
    db.insert("nodes", name=name, seen_at=now)


def nodes(db: Database) -> dict[str, float]:
    """Return when each node's daemon last reported in."""
    return dict(db.run("SELECT name, seen_at FROM nodes ORDER BY name"))
