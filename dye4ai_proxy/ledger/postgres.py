"""The ledger that a fleet shares."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from dye4ai_proxy.errors import ConfigError, LedgerDown
from dye4ai_proxy.ledger.database import Database, Row, Value

_WRITERS_LOCK = int.from_bytes(b"dye4ai")
_PATIENCE = {
    "application_name": "dye4ai",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}


class Postgres(Database):
    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = _PATIENCE | conninfo_to_dict(url)
        except psycopg.Error:
            raise ConfigError(
                "The variable that ledger.url_env names holds no PostgreSQL URL.",
                mend="Write it as postgresql://user:password@host/database.",
            ) from None
        with _explained():
            # Prepared statements would not survive a pooler such as PgBouncer.
            self._connection = psycopg.connect(**options, autocommit=True, prepare_threshold=None)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        # A node that freezes in its turn must not hold up the others for long.
        take_turn = f"""
            SET LOCAL idle_in_transaction_session_timeout = '15s';
            SET LOCAL lock_timeout = '20s';
            SELECT pg_advisory_xact_lock({_WRITERS_LOCK})
        """
        level = "READ COMMITTED" if write else "REPEATABLE READ"
        with _explained(), self._connection.transaction():
            self._connection.execute(
                f"SET TRANSACTION ISOLATION LEVEL {level}; {take_turn * write}"
            )
            yield

    def now(self) -> float:
        return float(self.value("SELECT EXTRACT(EPOCH FROM clock_timestamp())"))

    def has_table(self, name: str) -> bool:
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return bool(self.run(sql, name))

    def scan(self, table: str, columns: Sequence[str]) -> Iterator[Row]:
        with self._connection.cursor("scan") as cursor:
            cursor.itersize = 2000
            yield from cursor.execute(f"SELECT {', '.join(columns)} FROM {table}")

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        sql = f"COPY {table} ({', '.join(columns)}) FROM STDIN"
        with self._connection.cursor().copy(sql) as copy:
            for row in rows:
                copy.write_row(row)

    def close(self) -> None:
        self._connection.close()

    def _execute(self, sql: str, values: Sequence[Value]) -> list[Row]:
        cursor = self._connection.execute(sql.replace("?", "%s"), values)
        return cursor.fetchall() if cursor.description else []


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        why = str(error).partition("\n")[0]
        raise LedgerDown(
            f"Cannot use the ledger in PostgreSQL: {why}.",
            mend="Check the server, and the URL that ledger.url_env names.",
        ) from error
