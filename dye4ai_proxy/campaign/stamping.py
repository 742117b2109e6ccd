"""Has the configured authority time-stamp a commitment, or the newest entry of a record."""

import asyncio

import aiohttp

from dye4ai_proxy.config import Config, Origin
from dye4ai_proxy.errors import ConfigError, StampError
from dye4ai_proxy.home import Home
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import Ledger, entries
from dye4ai_proxy.record import stamps
from dye4ai_proxy.record.facts import Stamped
from dye4ai_proxy.vendor.network import NO_VENDOR, Network
from dye4ai_proxy.vendor.roots import roots_in

TIMEOUT_SECONDS = 20.0
MAX_BYTES = 2**16

_SETTINGS = "timestamp_url and timestamp_ca_file under [evidence]"


async def stamp(home: Home, config: Config, head: str) -> Stamped | None:
    """Return a stamp that verifies, or None if no authority is configured. It sees only a hash."""
    url, ca_file = config.evidence.timestamp_url, config.evidence.timestamp_ca_file
    if not (url and ca_file):
        return None
    root = roots_in(home.root / ca_file.expanduser(), "evidence.timestamp_ca_file")
    if len(root) > MAX_BYTES:
        raise ConfigError(
            f"{ca_file} is over 64 KiB.", mend="Keep only the authority's root in it."
        )
    origin, headers = Origin.parse(url.origin()), [("content-type", "application/timestamp-query")]
    reply = b""
    try:
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            Network.open(home, config) as network,
            network.request(
                NO_VENDOR, "POST", origin, url.raw_path_qs, headers, stamps.query(head)
            ) as response,
        ):
            while chunk := await response.content.read(MAX_BYTES - len(reply)):
                reply += chunk
        if response.status != 200:
            raise ValueError(f"it answered {response.status}")
        stamps.vouched(stamped := Stamped(head, reply, root))
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        why = error if type(error) is ValueError else "it could not be reached"
        raise StampError(
            f"The time-stamp authority at {origin} gave no good stamp: {why}.",
            mend=f"Try again, or check {_SETTINGS}.",
        ) from None
    return stamped


async def stamp_record(
    home: Home, config: Config, keys: Keys, ledger: Ledger, campaign_id: str
) -> None:
    head = await ledger.read(entries.unstamped_head, campaign_id)
    if head and (stamped := await stamp(home, config, head)):
        await ledger.write(entries.append, keys, campaign_id, stamped)
