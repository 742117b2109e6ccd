"""A plant's own turns, rebuilt from the seed, and the code that ties its entry to them."""

import hmac
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.record.plan import Campaign


def turns_of(campaign: Campaign, number: int, agreed: Iterable[bool]) -> list[Turn]:
    script = campaign.dye.plant(number)
    turns = list(next(script))
    with suppress(StopIteration):
        for reply in agreed:
            turns += script.send(reply)
    return turns


def turns_mac(campaign: Campaign, turns: Sequence[Turn]) -> str:
    """Keyed, since a plain hash of the paper's 16-bit item could be guessed back."""
    return hmac.digest(
        campaign.source.seed, b"turns\0" + json.dumps(turns).encode(), "sha256"
    ).hex()
