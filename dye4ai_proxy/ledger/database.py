"""The little that the ledger asks of a database."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

type Value = str | int | float | None
type Row = tuple[Any, ...]


class Database(ABC):
    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[None]:
        """Give one consistent view. Writers take turns, so one may read and then act on that."""

    @abstractmethod
    def now(self) -> float:
        """Return the time by the database's clock, on which all who share it agree."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def scan(self, table: str, columns: Sequence[str]) -> Iterable[Row]:
        """Yield a whole table, in little memory."""

    @abstractmethod
    def load(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None: ...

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


def _storable(value: Value) -> Value:
    """PostgreSQL refuses booleans as integers and NUL in text; both refuse lone surrogates."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode().replace("\0", "\ufffd")
    return int(value) if isinstance(value, bool) else value
