"""Plants. Each is claimed before it is sent, so no target is passed and no fork is doubled."""

from dye4ai_proxy.conversation import Skip, Skipped
from dye4ai_proxy.ledger import campaigns, leases
from dye4ai_proxy.ledger.database import Database


def planted(db: Database, campaign_id: str) -> int:
    sql = "SELECT COUNT(*) FROM plants WHERE state = 'planted' AND campaign_id = ?"
    return int(db.value(sql, campaign_id))


def begun(db: Database, campaign_id: str) -> int:
    return db.next_number("plants", campaign_id) - 1


def claim(
    db: Database,
    campaign_id: str,
    *,
    conversation: str | None,
    model: str,
    target: int,
    gap: float,
    worker: str,
) -> int | None:
    """Return the new plant's number, or None while plants in flight may yet meet the target."""
    now = db.now()
    if db.value("SELECT 1 FROM plants WHERE conversation = ?", conversation):
        raise Skipped(Skip.ALREADY_FORKED)
    if campaigns.is_paused(db):
        raise Skipped(Skip.PAUSED)
    if campaigns.has_ended(db, campaign_id):
        raise Skipped(Skip.NO_CAMPAIGN)
    if (done := planted(db, campaign_id)) >= target:
        raise Skipped(Skip.TARGET_REACHED)
    if db.value("SELECT next_plant_at FROM campaigns WHERE id = ?", campaign_id) > now:
        raise Skipped(Skip.NOT_DUE)
    db.run("UPDATE plants SET state = 'lost' WHERE state = 'sending' AND lease_until < ?", now)
    sql = "SELECT COUNT(*) FROM plants WHERE state = 'sending' AND campaign_id = ?"
    if done + db.value(sql, campaign_id) >= target:
        return None
    number = db.next_number("plants", campaign_id)
    db.insert(
        "plants",
        campaign_id=campaign_id,
        number=number,
        conversation=conversation,
        model=model,
        state="sending",
        worker=worker,
        lease_until=leases.expiry(db),
        started_at=now,
    )
    campaigns.set_next_plant(db, campaign_id, gap)
    return number


def finish(db: Database, campaign_id: str, number: int, problem: str | None) -> None:
    db.update(
        "plants",
        {"campaign_id": campaign_id, "number": number},
        state="failed" if problem else "planted",
        problem=problem,
        finished_at=db.now(),
    )


def forget(db: Database, campaign_id: str, number: int) -> None:
    """Drop a plant that never left, so that its conversation stays free."""
    db.run("DELETE FROM plants WHERE campaign_id = ? AND number = ?", campaign_id, number)


def unfinished(db: Database, campaign_id: str) -> list[tuple[int, str]]:
    """Return the number and model of each plant that is in flight, or whose process died."""
    sql = "SELECT number, model FROM plants WHERE campaign_id = ? AND finished_at IS NULL"
    return sorted((number, model) for number, model in db.run(sql, campaign_id))


def last_finished(db: Database, campaign_id: str) -> tuple[int, str | None]:
    """Return its number, and the problem that it met."""
    sql = """
        SELECT number, problem FROM plants WHERE campaign_id = ? AND finished_at IS NOT NULL
        ORDER BY number DESC LIMIT 1
    """
    return next(((number, problem) for number, problem in db.run(sql, campaign_id)), (0, None))
