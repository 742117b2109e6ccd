"""The log that this home keeps when it acts as another's witness."""

from secrets import token_hex

from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.record import signed
from dye4ai_proxy.record.witness import Receipt


def receipt_for(db: Database, keys: Keys, signer: str, commitment: str) -> bytes:
    """Log a commitment. Asked again, give the same receipt: a second nonce is a second chance."""
    sql = "SELECT receipt FROM witnessed WHERE signer = ? AND commitment = ?"
    if not (receipt := db.value(sql, signer, commitment)):
        number = db.value("SELECT COUNT(*) FROM witnessed WHERE signer = ?", signer) + 1
        body = Receipt(signer, commitment, number, token_hex(32), db.now())
        receipt = signed.sign(body, keys.signing_key).decode()
        db.insert("witnessed", signer=signer, commitment=commitment, receipt=receipt)
    return str(receipt).encode()


def log(db: Database) -> list[Receipt]:
    rows = db.run("SELECT receipt FROM witnessed")
    receipts = (signed.unchecked(receipt.encode(), Receipt) for (receipt,) in rows)
    return sorted(receipts, key=lambda receipt: (receipt.signer, receipt.number))
