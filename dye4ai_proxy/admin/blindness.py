"""Finds where the audit has gone blind: where silence would no longer mean anything."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from dye4ai_proxy.campaign.summary import CampaignStatus, Summary, date
from dye4ai_proxy.config import Config
from dye4ai_proxy.ledger import campaigns, plants, requests, rounds
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.verdict.rules import ENOUGH_ANSWERS

type Cause = Literal["no_plants", "dead_key", "probes_failing"]

CAUSES: tuple[Cause, ...] = ("no_plants", "dead_key", "probes_failing")

_KEY_REFUSED = (401, 402, 403)


class BlindSpot(NamedTuple):
    campaign: CampaignStatus
    cause: Cause
    message: str


def blind_spots(db: Database, config: Config, summaries: Iterable[Summary]) -> list[BlindSpot]:
    """Return at most one for each campaign and cause."""
    return [
        BlindSpot(summary.standing, cause, message)
        for summary in summaries
        if summary.standing.state != "ended"
        for cause, message in dict(_causes(db, config, summary)).items()
    ]


def _causes(db: Database, config: Config, summary: Summary) -> Iterator[tuple[Cause, str]]:
    campaign, long_ago = summary.standing, db.now() - config.alerts.blind_after_seconds
    paused = "Everything is paused: run `dye4ai resume`." * campaigns.is_paused(db)
    why = paused or " ".join(campaign.problems) or "`dye4ai status` shows why."
    if campaign.planted < campaign.target:
        last_plant, _ = plants.last_finished(db, campaign.id)
        if requests.last_status(db, campaign.id, "plant", last_plant) in _KEY_REFUSED:
            yield "dead_key", _refused("planting")
        elif summary.last_plant_at + 1.5 * config.dye.gap_seconds < long_ago:
            yield "no_plants", f"Nothing was planted since {date(summary.last_plant_at)}. {why}"

    answers, refused = Counter[str](), set[str]()
    for look in campaign.last_round:
        answers[look.account] += look.clean + look.flagged
        if requests.last_status(db, campaign.id, "probe", look.number) in _KEY_REFUSED:
            refused.add(look.account)
    for account in (name for name, count in answers.items() if count < ENOUGH_ANSWERS):
        if account in refused:
            yield "dead_key", _refused(account)
        else:
            yield "probes_failing", f"The {account} account answered too few probes. {why}"
    due = rounds.open_since(db, campaign.id) or campaigns.next_round_at(db, campaign.id)
    if due < long_ago:
        yield "probes_failing", f"A probe round has been due since {date(due)}. {why}"
    elif campaign.last_round_at and not answers:
        yield "probes_failing", f"The last round found no model to probe. {why}"


def _refused(account: str) -> str:
    return f"The vendor refuses the {account} account's key. Replace it, and run `dye4ai reload`."
