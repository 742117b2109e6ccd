"""The ledger of one machine, in a file."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dye4ai_proxy.errors import LedgerDown
from dye4ai_proxy.ledger.database import Database, Row, Value


class Sqlite(Database):
    def __init__(self, path: Path, *, create: bool = True) -> None:
        self._path = path
        if create and not path.exists():
            path.touch(mode=0o600)
        self._inode = self._find()
        with self._explained():
            self._connection = sqlite3.connect(path, isolation_level=None)
            self._connection.execute("PRAGMA journal_mode = WAL")
            self._connection.execute("PRAGMA foreign_keys = ON")

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        # SQLite would go on writing to a deleted file, where nobody could ever read it.
        if self._find() != self._inode:
            raise LedgerDown(f"The ledger {self._path} was replaced.", mend="Try again.")
        with self._explained(), self._connection:
            # A deferred writer fails at once, without waiting, if another wrote since it read.
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    def now(self) -> float:
        return time.time()

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def scan(self, table: str, columns: Sequence[str]) -> Iterable[Row]:
        return self._connection.execute(f"SELECT {', '.join(columns)} FROM {table}")

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        marks = ", ".join("?" * len(columns))
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})"
        self._connection.execute("PRAGMA defer_foreign_keys = ON")
        self._connection.executemany(sql, rows)

    def close(self) -> None:
        self._connection.close()

    def _execute(self, sql: str, values: Sequence[Value]) -> list[Row]:
        return self._connection.execute(sql, values).fetchall()

    def _find(self) -> int:
        try:
            return self._path.stat().st_ino
        except OSError as error:
            raise LedgerDown(
                f"Cannot use the ledger {self._path}: {error.strerror}.",
                mend="Restore it from a backup. For an empty one, run `dye4ai init`.",
            ) from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise LedgerDown(
                f"Cannot use the ledger {self._path}: {error}.",
                mend="Check its permissions and free disk space, or restore it from a backup.",
            ) from error
