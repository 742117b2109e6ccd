"""Runs the ledger's operations on one thread of their own, so that none delays traffic."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Concatenate, Self

from dye4ai_proxy.errors import LedgerDown
from dye4ai_proxy.ledger import fleet
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.ledger.migrations import migrated
from dye4ai_proxy.ledger.sqlite import Sqlite

type Connect = Callable[[], Database]


class Ledger:
    """It connects when first used, and again after a failure, so a daemon outlasts its database."""

    def __init__(
        self, connect: Connect, fingerprints: Mapping[str, str], thread: ThreadPoolExecutor
    ) -> None:
        self._connect = connect
        self._fingerprints = fingerprints
        self._thread = thread
        self._db: Database | None = None
        self.worker = token_hex(8)
        """This process's name on the work that it claims."""

    @classmethod
    @asynccontextmanager
    async def open(
        cls, source: Path | Connect, fingerprints: Mapping[str, str] | None = None
    ) -> AsyncIterator[Self]:
        """Nothing is written while `fingerprints` differ from those that the ledger keeps."""
        connect = partial(Sqlite, source) if isinstance(source, Path) else source
        thread = ThreadPoolExecutor(1, "ledger")
        ledger = cls(connect, fingerprints or {}, thread)
        try:
            yield ledger
        finally:
            await asyncio.wrap_future(thread.submit(ledger._disconnect))
            thread.shutdown()

    async def read[**P, T](
        self, operation: Callable[Concatenate[Database, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        work = self._thread.submit(self._transact, lambda db: operation(db, *args, **kwargs), False)
        return await asyncio.wrap_future(work)

    async def write[**P, T](
        self, operation: Callable[Concatenate[Database, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        work = self._thread.submit(self._transact, lambda db: operation(db, *args, **kwargs), True)
        return await asyncio.wrap_future(work)

    def _transact[T](self, operation: Callable[[Database], T], write: bool) -> T:
        try:
            db = self._db = self._db or migrated(self._connect())
            with db.transaction(write=write):
                if write and self._fingerprints:
                    fleet.admit(db, self._fingerprints)
                return operation(db)
        except LedgerDown:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        if db := self._db:
            self._db = None
            db.close()
