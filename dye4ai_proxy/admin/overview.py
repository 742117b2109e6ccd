"""All that the dashboard and the metrics show, read in one transaction."""

from dataclasses import dataclass

from dye4ai_proxy.admin.blindness import BlindSpot, blind_spots
from dye4ai_proxy.campaign import status
from dye4ai_proxy.campaign.status import VendorStatus
from dye4ai_proxy.campaign.summary import Summary
from dye4ai_proxy.config import Config
from dye4ai_proxy.ledger import campaigns, events, fleet
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.ledger.events import Event

EVENTS = 8


@dataclass(frozen=True)
class Overview:
    at: float
    paused: bool
    campaigns: list[Summary]
    vendors: list[VendorStatus]
    blind: list[BlindSpot]
    nodes: dict[str, float]
    events: list[Event]


def overview(db: Database, config: Config) -> Overview:
    summaries = status.summaries(db, config)
    names = dict.fromkeys([*config.vendors, *(one.standing.vendor for one in summaries)])
    return Overview(
        at=db.now(),
        paused=campaigns.is_paused(db),
        campaigns=summaries,
        vendors=[status.of_vendor(db, config, name) for name in names],
        blind=blind_spots(db, config, summaries),
        nodes=fleet.nodes(db),
        events=events.latest(db, EVENTS),
    )
