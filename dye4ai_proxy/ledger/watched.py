"""The days on which a daemon was at work on each vendor's campaigns."""

from dye4ai_proxy.ledger.database import Database


def mark(db: Database, vendor: str, day: int) -> None:
    db.run("INSERT INTO watched (vendor, day) VALUES (?, ?) ON CONFLICT DO NOTHING", vendor, day)


def days(db: Database, vendor: str) -> set[int]:
    return {day for (day,) in db.run("SELECT day FROM watched WHERE vendor = ?", vendor)}
