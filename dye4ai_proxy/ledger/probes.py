"""Probes and their answers. A probe is `pending`, then `sent`, then `answered` or `invalid`."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from dye4ai_proxy.ledger.database import Database


class Row(NamedTuple):
    number: int
    decoy: bool
    item: int
    prompt: str
    state: str
    answer: str | None
    flags: str | None
    likelihoods: str | None
    """In JSON, where the vendor gave logprobs."""


def add(
    db: Database, campaign_id: str, look: int, probes: Iterable[tuple[str, int]], *, decoy: bool
) -> None:
    for number, (prompt, item) in enumerate(probes, start=db.next_number("probes", campaign_id)):
        db.insert(
            "probes",
            campaign_id=campaign_id,
            number=number,
            look=look,
            decoy=decoy,
            item=item,
            prompt=prompt,
            state="pending",
        )


def of_look(db: Database, campaign_id: str, look: int) -> list[Row]:
    sql = f"SELECT {', '.join(Row._fields)} FROM probes WHERE campaign_id = ? AND look = ?"
    return sorted(Row(*row) for row in db.run(sql, campaign_id, look))


def mark_sent(db: Database, campaign_id: str, number: int) -> None:
    db.update("probes", {"campaign_id": campaign_id, "number": number}, state="sent")


def record(
    db: Database,
    campaign_id: str,
    number: int,
    answer: str | None,
    flags: Collection[str],
    likelihoods: Mapping[str, float] | None = None,
) -> None:
    db.update(
        "probes",
        {"campaign_id": campaign_id, "number": number},
        state="invalid" if answer is None else "answered",
        answer=answer,
        flags=",".join(sorted(flags)),
        likelihoods=json.dumps(likelihoods) if likelihoods else None,
    )


def last_item_asked(db: Database, campaign_id: str) -> int:
    """Return the highest item that any probe has carried to the vendor."""
    sql = "SELECT MAX(item) FROM probes WHERE campaign_id = ? AND decoy = 0 AND state != 'pending'"
    return int(db.value(sql, campaign_id) or 0)


def progress(db: Database) -> tuple[int, int]:
    """Return how many probes have come back, and how many are planned, in all campaigns."""
    ((done, planned),) = db.run("SELECT COUNT(flags), COUNT(*) FROM probes")
    return done, planned
