"""A worker holds a plant or a round only while it renews its lease, so a crash blocks nothing."""

from dye4ai_proxy.ledger.database import Database

LEASE_SECONDS = 4.0
RENEW_SECONDS = 1.0


def expiry(db: Database) -> float:
    return db.now() + LEASE_SECONDS


def renew(db: Database, table: str, campaign_id: str, number: int, worker: str) -> bool:
    """Extend a lease, and return whether the worker still held it."""
    sql = f"""
        UPDATE {table} SET lease_until = ?
        WHERE campaign_id = ? AND number = ? AND worker = ? RETURNING 1
    """
    return bool(db.run(sql, expiry(db), campaign_id, number, worker))
