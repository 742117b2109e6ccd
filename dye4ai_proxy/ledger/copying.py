"""Copies a whole ledger from one database to another, of either kind."""

from contextlib import closing

from dye4ai_proxy.errors import LedgerError
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.ledger.ledger import Connect
from dye4ai_proxy.ledger.migrations import migrated, tables


def copy(connect_source: Connect, connect_target: Connect) -> None:
    """Copy one moment of the source, all or nothing, into a target that has no campaign."""
    with (
        closing(migrated(connect_source())) as source,
        closing(migrated(connect_target())) as target,
        source.transaction(write=False),
        target.transaction(write=True),
    ):
        if _count(target, "campaigns") or _count(target, "witnessed"):
            raise LedgerError(
                "The database already holds a ledger, which is never overwritten.",
                mend="Name an empty database. To join its fleet, use `dye4ai backup --no-ledger`.",
            )
        for table, columns in tables().items():
            target.run(f"DELETE FROM {table}")
            target.load(table, columns, source.scan(table, columns))
            if _count(target, table) != _count(source, table):
                raise LedgerError(f"The copy of {table} lacks rows.", mend="Try again.")


def _count(db: Database, table: str) -> int:
    return int(db.value(f"SELECT COUNT(*) FROM {table}"))
