"""The record of every campaign, and the only SQL.

Each operation is a plain function of a `Database`, and `Ledger` runs it in a transaction. The SQL
is what SQLite and PostgreSQL both accept.
"""

from dye4ai_proxy.ledger.ledger import Ledger

__all__ = ["Ledger"]
