"""Runs the ledger's operations on one thread of their own, so that none delays traffic."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Concatenate, Self

from dye4ai_proxy.ledger.database import Database, Sqlite
from dye4ai_proxy.ledger.migrations import migrate


class Ledger:
    def __init__(self, db: Database, thread: ThreadPoolExecutor) -> None:
        self._db = db
        self._thread = thread
        self.worker = token_hex(8)
        """This process's name on the work that it claims."""

    @classmethod
    @asynccontextmanager
    async def open(cls, source: Path | Callable[[], Database]) -> AsyncIterator[Self]:
        connect = partial(Sqlite, source) if isinstance(source, Path) else source
        with ThreadPoolExecutor(1, "ledger") as thread:
            db = await asyncio.wrap_future(thread.submit(connect))
            try:
                await asyncio.wrap_future(thread.submit(migrate, db))
                yield cls(db, thread)
            finally:
                thread.submit(db.close)

    async def read[**P, T](
        self, operation: Callable[Concatenate[Database, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(lambda: operation(self._db, *args, **kwargs), write=False)

    async def write[**P, T](
        self, operation: Callable[Concatenate[Database, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(lambda: operation(self._db, *args, **kwargs), write=True)

    async def _run[T](self, operation: Callable[[], T], *, write: bool) -> T:
        def transact() -> T:
            with self._db.transaction(write=write):
                return operation()

        return await asyncio.wrap_future(self._thread.submit(transact))
