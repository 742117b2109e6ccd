"""Opens the home's ledger for a command, and perhaps one campaign in it."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import NamedTuple

from dye4ai_proxy.campaign.opening import find, open_campaign
from dye4ai_proxy.config import Config
from dye4ai_proxy.errors import InputError
from dye4ai_proxy.home import Home
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import Ledger
from dye4ai_proxy.ledger.location import open_ledger
from dye4ai_proxy.record.plan import Campaign


class Opened(NamedTuple):
    home: Home
    keys: Keys
    ledger: Ledger
    campaign: Campaign

    def require_secret(self) -> None:
        if self.campaign.plan.witness and not self.campaign.source.nonce:
            raise InputError(
                f"{self.campaign.id} has no secret yet, as its witness has given no receipt.",
                mend="See `dye4ai witness -h`.",
            )


def ledger_of(home: Home, config: Config | None = None) -> AbstractAsyncContextManager[Ledger]:
    if not (config := config or home.config()).ledger.url_env:
        home.require(home.ledger_file)
    return open_ledger(home, config)


@asynccontextmanager
async def opened(campaign_id: str) -> AsyncIterator[Opened]:
    home = Home.locate()
    async with ledger_of(home) as ledger:
        keys = home.keys()
        yield Opened(home, keys, ledger, open_campaign(await ledger.read(find, campaign_id), keys))
