"""The little that the ledger asks of a database, and SQLite's way to give it."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import sqlite_utils

from dye4ai_proxy.errors import LedgerError

type Value = str | int | float | None
type Row = tuple[Any, ...]


class Database(ABC):
    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[None]:
        """Give one consistent view. Writers take turns, so one may read and then act on that."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _execute(self, sql: str, values: Sequence[Value]) -> list[Row]: ...

    def run(self, sql: str, *values: Value) -> list[Row]:
        return self._execute(sql, [_storable(value) for value in values])

    def value(self, sql: str, *values: Value) -> Any:
        """Return the first column of the first row, or None."""
        return next((row[0] for row in self.run(sql, *values)), None)

    def insert(self, table: str, **row: Value) -> None:
        marks = ", ".join("?" * len(row))
        self.run(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", *row.values())

    def update(self, table: str, key: dict[str, Value], **changes: Value) -> None:
        assignments = ", ".join(f"{column} = ?" for column in changes)
        conditions = " AND ".join(f"{column} = ?" for column in key)
        sql = f"UPDATE {table} SET {assignments} WHERE {conditions}"
        self.run(sql, *changes.values(), *key.values())

    def next_number(self, table: str, campaign_id: str) -> int:
        last = self.value(f"SELECT MAX(number) FROM {table} WHERE campaign_id = ?", campaign_id)
        return int(last or 0) + 1


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch(mode=0o600)
        with self._explained():
            self._db = sqlite_utils.Database(path, execute_plugins=False)
            self._db.enable_wal()
            self._db.execute("PRAGMA foreign_keys = ON")

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with self._explained():
            # A deferred writer fails at once, without waiting, if another wrote since it read.
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._db.commit()
            except BaseException:
                self._db.rollback()
                raise

    def close(self) -> None:
        self._db.close()

    def _execute(self, sql: str, values: Sequence[Value]) -> list[Row]:
        return self._db.execute(sql, values).fetchall()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise LedgerError(
                f"Cannot use the ledger {self._path}: {error}.",
                mend="Check its permissions and free disk space, or restore it from a backup.",
            ) from error


def _storable(value: Value) -> Value:
    """PostgreSQL refuses booleans as integers and NUL in text; both refuse lone surrogates."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode().replace("\0", "\ufffd")
    return int(value) if isinstance(value, bool) else value
