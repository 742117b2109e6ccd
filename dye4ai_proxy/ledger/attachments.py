"""Files that a plan commits to, by their SHA-256."""

from base64 import b64decode, b64encode
from hashlib import sha256

from dye4ai_proxy.ledger.database import Database


def add(db: Database, content: bytes) -> None:
    sql = "INSERT INTO attachments (sha256, content) VALUES (?, ?) ON CONFLICT DO NOTHING"
    db.run(sql, sha256(content).hexdigest(), b64encode(content).decode())


def read(db: Database, digest: str) -> bytes:
    return b64decode(db.value("SELECT content FROM attachments WHERE sha256 = ?", digest) or "")
