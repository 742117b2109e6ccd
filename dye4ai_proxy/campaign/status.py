"""Where every campaign and vendor stands. It shows no secret and no probe's answer."""

from dataclasses import dataclass, replace

from dye4ai_proxy.campaign import summary
from dye4ai_proxy.campaign.opening import obstacle
from dye4ai_proxy.campaign.summary import CampaignStatus, Summary, date
from dye4ai_proxy.config import Config
from dye4ai_proxy.conversation import Skip
from dye4ai_proxy.ledger import campaigns, plants, requests, rounds, tallies
from dye4ai_proxy.ledger.database import Database

MENDS: dict[str, str] = {
    Skip.NO_CAMPAIGN: "run `dye4ai campaign start`",
    Skip.KEY_NOT_ENROLLED: "if it is the company's, add it to api_key_env",
    Skip.CA_NOT_TRUSTED: "have the client trust ca.pem",
    Skip.TOO_LONG: "see max_history_tokens",
    Skip.NOT_DUE: "see gap_seconds",
    Skip.PAUSED: "run `dye4ai resume`",
    Skip.BUDGET: "see [budget]",
    Skip.ALREADY_FORKED: "it opened as an earlier one did",
    Skip.PLANT_FAILED: "see the campaign's problem",
    Skip.TAP_FAULT: "see the daemon's log",
}


@dataclass(frozen=True)
class VendorStatus:
    name: str
    requests_seen: int
    conversations_seen: int
    conversations_dyed: int
    skipped: dict[str, int]
    """Conversations that were followed to their end, by the reason that they carry no dye."""
    unfollowed: dict[str, int]
    """Requests that the tap let pass unread, by reason."""
    unenrolled_keys: dict[str, int]
    spent_today: dict[str, int]
    budget: dict[str, int]


@dataclass(frozen=True)
class Status:
    running: bool
    paused: bool
    campaigns: list[CampaignStatus]
    vendors: list[VendorStatus]


def status(db: Database, config: Config, *, running: bool) -> Status:
    return Status(
        running=running,
        paused=campaigns.is_paused(db),
        campaigns=[one.standing for one in summaries(db, config)],
        vendors=[of_vendor(db, config, name) for name in config.vendors],
    )


def summaries(db: Database, config: Config) -> list[Summary]:
    return [of_campaign(db, config, stored) for stored in campaigns.stored(db)]


def of_campaign(db: Database, config: Config, stored: campaigns.Stored) -> Summary:
    """Add to a record's summary what only the settings and the work in progress can tell."""
    known = summary.read(db, stored)
    if (standing := known.standing).state == "ended":
        return known
    problems = [
        obstacle(standing.vendor, known.url, config),
        plants.last_finished(db, stored.id)[1],
        rounds.last_problem(db, stored.id),
        *standing.problems,
    ]
    standing = replace(
        standing,
        next_round_at=date(campaigns.next_round_at(db, stored.id)),
        renews_at=None if campaigns.successor(db, stored.id) else standing.renews_at,
        problems=[problem for problem in problems if problem],
    )
    return replace(known, standing=standing)


def of_vendor(db: Database, config: Config, name: str) -> VendorStatus:
    counts = tallies.of_vendor(db, name)
    return VendorStatus(
        name=name,
        requests_seen=counts["total"].get("requests", 0),
        conversations_seen=counts["total"].get("conversations", 0),
        conversations_dyed=counts["total"].get("dyed", 0),
        skipped=dict(counts["skipped"]),
        unfollowed=dict(counts["unfollowed"]),
        unenrolled_keys=dict(counts["unenrolled_keys"]),
        spent_today=requests.spent_today(db, name)._asdict(),
        budget={"requests": config.budget.requests_per_day, "tokens": config.budget.tokens_per_day},
    )
