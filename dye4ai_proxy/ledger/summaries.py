"""What each record came to when it was last folded. Any of them can be made again."""

from dye4ai_proxy.ledger.database import Database


def version(db: Database, campaign_id: str) -> int:
    """Return a number that grows with each entry but an answer."""
    sql = "SELECT COUNT(*) FROM entries WHERE campaign_id = ? AND look = 0"
    return int(db.value(sql, campaign_id))


def current(db: Database, campaign_id: str) -> str | None:
    sql = "SELECT body FROM summaries WHERE campaign_id = ? AND version = ?"
    body: str | None = db.value(sql, campaign_id, version(db, campaign_id))
    return body


def keep(db: Database, campaign_id: str, body: str) -> None:
    db.run("DELETE FROM summaries WHERE campaign_id = ?", campaign_id)
    db.insert("summaries", campaign_id=campaign_id, version=version(db, campaign_id), body=body)
