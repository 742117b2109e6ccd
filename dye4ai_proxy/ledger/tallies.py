"""Counts of what the tap saw, and of why it was not dyed."""

from collections import Counter, defaultdict
from typing import Literal

from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.ledger.requests import today

MAX_NAMES = 50
"""Short-lived tokens have endless fingerprints. Past this many of a kind, they count as one."""

_OTHERS = "others"

type Kind = Literal["total", "unfollowed", "skipped", "unenrolled_keys"]
type Tally = Counter[tuple[str, Kind, str]]
"""Keyed by vendor, kind and name."""


def add(db: Database, tally: Tally) -> None:
    day = today(db)
    for (vendor, kind, name), count in tally.items():
        sql = "SELECT name FROM tallies WHERE vendor = ? AND kind = ? AND day = ?"
        known = db.run(sql, vendor, kind, day)
        db.run(
            """
            INSERT INTO tallies (vendor, kind, day, name, total) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (vendor, kind, day, name)
            DO UPDATE SET total = tallies.total + excluded.total
            """,
            vendor,
            kind,
            day,
            name if (name,) in known or len(known) < MAX_NAMES else _OTHERS,
            count,
        )


def of_vendor(
    db: Database, vendor: str, days: range = range(10**6)
) -> defaultdict[Kind, Counter[str]]:
    kinds = defaultdict[Kind, Counter[str]](Counter)
    sql = """
        SELECT kind, name, SUM(total) FROM tallies WHERE vendor = ? AND day >= ? AND day < ?
        GROUP BY kind, name ORDER BY 3 DESC, name
    """
    for kind, name, total in db.run(sql, vendor, days.start, days.stop):
        named = len(kinds[kind].keys() - {_OTHERS})
        kinds[kind][name if named < MAX_NAMES else _OTHERS] += int(total)
    return kinds
