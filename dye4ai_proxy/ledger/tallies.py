"""Counts of what the tap saw, and of why it was not dyed."""

from collections import Counter, defaultdict
from typing import Literal

from dye4ai_proxy.ledger.database import Database

MAX_NAMES = 50
"""Short-lived tokens have endless fingerprints. Past this many of a kind, they count as one."""

type Kind = Literal["total", "unfollowed", "skipped", "unenrolled_keys"]
type Tally = Counter[tuple[str, Kind, str]]
"""Keyed by vendor, kind and name."""


def add(db: Database, tally: Tally) -> None:
    for (vendor, kind, name), count in tally.items():
        known = db.run("SELECT name FROM tallies WHERE vendor = ? AND kind = ?", vendor, kind)
        db.run(
            """
            INSERT INTO tallies (vendor, kind, name, total) VALUES (?, ?, ?, ?)
            ON CONFLICT (vendor, kind, name) DO UPDATE SET total = tallies.total + excluded.total
            """,
            vendor,
            kind,
            name if (name,) in known or len(known) < MAX_NAMES else "others",
            count,
        )


def of_vendor(db: Database, vendor: str) -> defaultdict[Kind, dict[str, int]]:
    kinds: defaultdict[Kind, dict[str, int]] = defaultdict(dict)
    sql = "SELECT kind, name, total FROM tallies WHERE vendor = ? ORDER BY total DESC, name"
    for kind, name, total in db.run(sql, vendor):
        kinds[kind][name] = total
    return kinds
