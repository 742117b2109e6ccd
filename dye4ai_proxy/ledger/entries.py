"""Each campaign's record: lines that are only ever added, each signed and chained to the last."""

import hashlib
from collections.abc import Iterator
from itertools import count

from dye4ai_proxy.errors import LedgerError
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.record import signed
from dye4ai_proxy.record.facts import Answered, Entry, Fact, Stamped
from dye4ai_proxy.record.history import History
from dye4ai_proxy.record.plan import Plan

_PAGE = 1000


def append(db: Database, keys: Keys, campaign_id: str, fact: Fact) -> None:
    number, previous, _ = _head(db, campaign_id)
    line = signed.sign(Entry(number + 1, previous, db.now(), fact), keys.signing_key)
    db.insert(
        "entries",
        campaign_id=campaign_id,
        number=number + 1,
        look=fact.look if isinstance(fact, Answered) else 0,
        place=fact.place if isinstance(fact, Answered) else None,
        line=line.decode(),
    )


def unstamped_head(db: Database, campaign_id: str) -> str | None:
    _, head, line = _head(db, campaign_id)
    return None if line and isinstance(_entry(line).fact, Stamped) else head


def history(db: Database, plan: Plan, until: float = float("inf")) -> History:
    return History(plan, (entry for entry in _of_look(db, plan.id, 0) if entry.at < until))


def answers(db: Database, campaign_id: str, look: int) -> dict[int, Answered]:
    """Return a look's answers so far, by their places."""
    found = (entry.fact for entry in _of_look(db, campaign_id, look))
    return {fact.place: fact for fact in found if isinstance(fact, Answered)}


def is_answered(db: Database, campaign_id: str, look: int, place: int) -> bool:
    sql = "SELECT 1 FROM entries WHERE campaign_id = ? AND look = ? AND place = ?"
    return db.value(sql, campaign_id, look, place) is not None


def count_answers(db: Database) -> int:
    return int(db.value("SELECT COUNT(place) FROM entries"))


def lines(db: Database, campaign_id: str) -> Iterator[bytes]:
    sql = """
        SELECT line FROM entries WHERE campaign_id = ? AND number > ? AND number <= ?
        ORDER BY number
    """
    for start in count(0, _PAGE):
        if not (rows := db.run(sql, campaign_id, start, start + _PAGE)):
            return
        yield from (line.encode() + b"\n" for (line,) in rows)


def _head(db: Database, campaign_id: str) -> tuple[int, str, str | None]:
    sql = "SELECT number, line FROM entries WHERE campaign_id = ? ORDER BY number DESC LIMIT 1"
    for number, line in db.run(sql, campaign_id):
        return number, hashlib.sha256(line.encode() + b"\n").hexdigest(), line
    return 0, db.value("SELECT commitment FROM campaigns WHERE id = ?", campaign_id), None


def _of_look(db: Database, campaign_id: str, look: int) -> list[Entry]:
    # Sorted here: told to order by number, SQLite would walk every answer in that order.
    sql = "SELECT number, line FROM entries WHERE campaign_id = ? AND look = ?"
    return [_entry(line) for _, line in sorted(db.run(sql, campaign_id, look))]


def _entry(line: str) -> Entry:
    try:
        return signed.unchecked(line.encode(), Entry)
    except ValueError:
        raise LedgerError(
            "An entry in the ledger is damaged.", mend="Restore the ledger from a backup."
        ) from None
