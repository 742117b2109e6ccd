"""Keeps a claim on a plant or a round alive while this process works on it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

from dye4ai_proxy.errors import LedgerError
from dye4ai_proxy.ledger import Ledger, leases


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
        raise LedgerError(
            f"This process stalled, and another took over its work on {campaign_id}.",
            mend="Nothing is lost: `dye4ai status` shows the result.",
        ) from None
