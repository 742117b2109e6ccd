"""The schema, as numbered steps. A released step never changes: add another."""

import sqlite3
from contextlib import closing

from dye4ai_proxy.errors import LedgerError
from dye4ai_proxy.ledger.database import Database

# Times are Unix seconds. Nothing here can hold an employee's text or an API key.
STEPS = [
    """
    CREATE TABLE switches (name TEXT PRIMARY KEY);

    CREATE TABLE campaigns (
        id TEXT PRIMARY KEY,
        serial BIGINT NOT NULL UNIQUE,
        renews TEXT UNIQUE REFERENCES campaigns (id),
        commitment TEXT NOT NULL,
        nonce TEXT,
        ended BIGINT NOT NULL,
        next_plant_at DOUBLE PRECISION NOT NULL,
        next_round_at DOUBLE PRECISION NOT NULL,
        next_upkeep_at DOUBLE PRECISION NOT NULL,
        plan TEXT NOT NULL
    );

    CREATE TABLE attachments (sha256 TEXT PRIMARY KEY, content TEXT NOT NULL);

    CREATE TABLE entries (
        campaign_id TEXT NOT NULL REFERENCES campaigns (id),
        number BIGINT NOT NULL,
        look BIGINT NOT NULL,
        place BIGINT,
        line TEXT NOT NULL,
        PRIMARY KEY (campaign_id, number),
        UNIQUE (campaign_id, look, place)
    );

    CREATE TABLE plants (
        campaign_id TEXT NOT NULL REFERENCES campaigns (id),
        number BIGINT NOT NULL,
        conversation TEXT UNIQUE,
        model TEXT NOT NULL,
        state TEXT NOT NULL,
        problem TEXT,
        worker TEXT NOT NULL,
        lease_until DOUBLE PRECISION NOT NULL,
        started_at DOUBLE PRECISION NOT NULL,
        finished_at DOUBLE PRECISION,
        PRIMARY KEY (campaign_id, number)
    );
    CREATE INDEX plants_by_state ON plants (state, campaign_id);

    CREATE TABLE rounds (
        campaign_id TEXT NOT NULL REFERENCES campaigns (id),
        number BIGINT NOT NULL,
        occasion TEXT NOT NULL,
        problem TEXT,
        worker TEXT,
        lease_until DOUBLE PRECISION NOT NULL,
        started_at DOUBLE PRECISION NOT NULL,
        finished_at DOUBLE PRECISION,
        PRIMARY KEY (campaign_id, number)
    );
    CREATE INDEX open_rounds ON rounds (campaign_id) WHERE finished_at IS NULL;

    CREATE TABLE requests (
        campaign_id TEXT NOT NULL,
        purpose TEXT NOT NULL,
        subject BIGINT NOT NULL,
        place BIGINT NOT NULL,
        attempt BIGINT NOT NULL,
        endpoint TEXT NOT NULL,
        key_fingerprint TEXT,
        sent_at DOUBLE PRECISION NOT NULL,
        tokens BIGINT NOT NULL,
        answered_at DOUBLE PRECISION,
        status BIGINT,
        request_id TEXT,
        served_model TEXT,
        organization TEXT,
        reply_sha256 TEXT,
        cache_headers TEXT,
        PRIMARY KEY (campaign_id, purpose, subject, place, attempt)
    );

    CREATE TABLE spend (
        vendor TEXT NOT NULL,
        day BIGINT NOT NULL,
        requests BIGINT NOT NULL,
        tokens BIGINT NOT NULL,
        PRIMARY KEY (vendor, day)
    );

    CREATE TABLE tallies (
        vendor TEXT NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        day BIGINT NOT NULL,
        total BIGINT NOT NULL,
        PRIMARY KEY (vendor, kind, day, name)
    );

    CREATE TABLE watched (vendor TEXT NOT NULL, day BIGINT NOT NULL, PRIMARY KEY (vendor, day));

    CREATE TABLE witnessed (
        signer TEXT NOT NULL,
        commitment TEXT NOT NULL,
        receipt TEXT NOT NULL,
        PRIMARY KEY (signer, commitment)
    )
    """,
    """
    CREATE TABLE events (
        number BIGINT PRIMARY KEY,
        at DOUBLE PRECISION NOT NULL,
        kind TEXT NOT NULL,
        node TEXT NOT NULL,
        actor TEXT NOT NULL,
        message TEXT NOT NULL,
        details TEXT NOT NULL
    );

    CREATE TABLE cursors (
        channel TEXT PRIMARY KEY,
        number BIGINT NOT NULL,
        lease_until DOUBLE PRECISION NOT NULL
    );

    CREATE TABLE conditions (name TEXT PRIMARY KEY, state TEXT NOT NULL);

    CREATE TABLE fingerprints (name TEXT PRIMARY KEY, fingerprint TEXT NOT NULL);

    CREATE TABLE nodes (name TEXT PRIMARY KEY, seen_at DOUBLE PRECISION NOT NULL);

    CREATE TABLE summaries (
        campaign_id TEXT PRIMARY KEY,
        version BIGINT NOT NULL,
        body TEXT NOT NULL
    )
    """,
]


def migrated(db: Database) -> Database:
    """Apply the missing steps, all or none. On a failure the database is closed."""
    try:
        with db.transaction(write=False):
            if db.has_table("migrations") and _version(db) == len(STEPS):
                return db
        with db.transaction(write=True):
            db.run("CREATE TABLE IF NOT EXISTS migrations (number BIGINT PRIMARY KEY)")
            for number in range(_version(db) + 1, len(STEPS) + 1):
                for statement in STEPS[number - 1].split(";"):
                    db.run(statement)
                db.insert("migrations", number=number)
    except LedgerError:
        db.close()
        raise
    return db


def tables() -> dict[str, list[str]]:
    """Return each table's columns. A table comes after those that it refers to."""
    with closing(sqlite3.connect(":memory:")) as model:
        model.executescript(";".join(STEPS))
        names = model.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid")
        return {
            name: [column[1] for column in model.execute(f"PRAGMA table_info({name})")]
            for (name,) in names
        }


def _version(db: Database) -> int:
    version = int(db.value("SELECT COUNT(*) FROM migrations"))
    if version > len(STEPS):
        raise LedgerError(
            f"The ledger has format {version}, and this dye4ai knows formats up to {len(STEPS)}.",
            mend="Upgrade dye4ai-proxy.",
        )
    return version
