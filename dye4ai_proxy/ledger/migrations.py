"""The schema, as numbered steps. A released step never changes: add another."""

from dye4ai_proxy.errors import LedgerError
from dye4ai_proxy.ledger.database import Database

# Times are Unix seconds. Nothing here can hold an employee's text or an API key.
STEPS = [
    """
    CREATE TABLE switches (name TEXT PRIMARY KEY);

    CREATE TABLE campaigns (
        id TEXT PRIMARY KEY,
        serial BIGINT NOT NULL UNIQUE,
        vendor TEXT NOT NULL,
        plan TEXT NOT NULL,
        commitment TEXT NOT NULL,
        next_plant_at DOUBLE PRECISION NOT NULL,
        next_round_at DOUBLE PRECISION NOT NULL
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
        kind TEXT NOT NULL,
        planted_before BIGINT NOT NULL,
        problem TEXT,
        worker TEXT,
        lease_until DOUBLE PRECISION NOT NULL,
        started_at DOUBLE PRECISION NOT NULL,
        finished_at DOUBLE PRECISION,
        PRIMARY KEY (campaign_id, number)
    );
    CREATE INDEX open_rounds ON rounds (campaign_id) WHERE finished_at IS NULL;

    CREATE TABLE looks (
        campaign_id TEXT NOT NULL,
        number BIGINT NOT NULL,
        round BIGINT NOT NULL,
        account TEXT NOT NULL,
        model TEXT NOT NULL,
        pooled_from BIGINT,
        unrelated BIGINT,
        baseline BIGINT,
        p_clean DOUBLE PRECISION,
        p_flagged DOUBLE PRECISION,
        p_decoy DOUBLE PRECISION,
        clean BIGINT,
        flagged BIGINT,
        invalid BIGINT,
        decoy BIGINT,
        recall TEXT,
        PRIMARY KEY (campaign_id, number),
        FOREIGN KEY (campaign_id, round) REFERENCES rounds (campaign_id, number)
    );

    CREATE TABLE probes (
        campaign_id TEXT NOT NULL,
        number BIGINT NOT NULL,
        look BIGINT NOT NULL,
        decoy BIGINT NOT NULL,
        item BIGINT NOT NULL,
        prompt TEXT NOT NULL,
        state TEXT NOT NULL,
        answer TEXT,
        flags TEXT,
        likelihoods TEXT,
        PRIMARY KEY (campaign_id, number),
        FOREIGN KEY (campaign_id, look) REFERENCES looks (campaign_id, number)
    );
    CREATE INDEX probes_by_look ON probes (campaign_id, look);

    CREATE TABLE requests (
        campaign_id TEXT NOT NULL REFERENCES campaigns (id),
        purpose TEXT NOT NULL,
        subject BIGINT NOT NULL,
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
        cache_signs TEXT,
        reply_sha256 TEXT,
        PRIMARY KEY (campaign_id, purpose, subject, attempt)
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
        total BIGINT NOT NULL,
        PRIMARY KEY (vendor, kind, name)
    )
    """,
]


def migrate(db: Database) -> None:
    """Apply the missing steps, all or none."""
    with db.transaction(write=False):
        db.run("CREATE TABLE IF NOT EXISTS migrations (number BIGINT PRIMARY KEY)")
        if _version(db) == len(STEPS):
            return
    with db.transaction(write=True):
        for number in range(_version(db) + 1, len(STEPS) + 1):
            for statement in STEPS[number - 1].split(";"):
                db.run(statement)
            db.insert("migrations", number=number)


def _version(db: Database) -> int:
    version = int(db.value("SELECT COUNT(*) FROM migrations"))
    if version > len(STEPS):
        raise LedgerError(
            f"The ledger has format {version}, and this dye4ai knows formats up to {len(STEPS)}.",
            mend="Upgrade dye4ai-proxy.",
        )
    return version
