"""Keeps a claim on a plant or a round alive while this process works on it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Literal

from dye4ai_proxy.errors import LedgerError
from dye4ai_proxy.ledger import Ledger, leases
from dye4ai_proxy.ledger.database import Database


@asynccontextmanager
async def holding(
    ledger: Ledger, table: Literal["plants", "rounds"], campaign_id: str, number: int
) -> AsyncIterator[None]:
    """Renew the lease. If it lapsed and another worker took the work, stop with an error."""

    async def renew(lapse: asyncio.Timeout) -> None:
        held = True
        while held:
            await asyncio.sleep(leases.RENEW_SECONDS)
            with suppress(LedgerError):
                held = await ledger.write(leases.renew, table, campaign_id, number, ledger.worker)
        lapse.reschedule(0)

    try:
        async with asyncio.timeout(None) as lapse:
            renewal = asyncio.create_task(renew(lapse))
            try:
                yield
            finally:
                renewal.cancel()
    except TimeoutError:
        raise _taken_over(campaign_id) from None


async def write_if_held(
    ledger: Ledger, campaign_id: str, round_number: int, write: Callable[[Database], None]
) -> None:
    """A process that wakes from a stall would otherwise work on until its next renewal."""

    def fenced(db: Database) -> None:
        if not leases.renew(db, "rounds", campaign_id, round_number, ledger.worker):
            raise _taken_over(campaign_id)
        write(db)

    await ledger.write(fenced)


def _taken_over(campaign_id: str) -> LedgerError:
    return LedgerError(
        f"This process stalled, and another took over its work on {campaign_id}.",
        mend="Nothing is lost: `dye4ai status` shows the result.",
    )
