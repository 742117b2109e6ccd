"""Turns each change of verdict, and each start or end of blindness, into one alert."""

from dye4ai_proxy.admin.blindness import CAUSES, blind_spots
from dye4ai_proxy.campaign import status, summary
from dye4ai_proxy.campaign.summary import CampaignStatus
from dye4ai_proxy.config import Config
from dye4ai_proxy.ledger import events, fleet
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.verdict.rules import Verdict

_SEVERITIES = {
    Verdict.DETECTED: "critical",
    Verdict.RETAINED: "warning",
    Verdict.CONFOUNDED: "warning",
}


def review(db: Database, config: Config) -> None:
    """One transaction compares and announces, so of many nodes only one raises each alert."""
    fleet.report_in(db)
    summary.refresh(db)
    summaries, announced = status.summaries(db, config), events.conditions(db)
    blind = {(one.campaign.id, one.cause): one for one in blind_spots(db, config, summaries)}
    for campaign in (one.standing for one in summaries):
        name, subject = f"verdict {campaign.id}", f"The audit of {campaign.vendor} ({campaign.id})"
        if (was := announced.get(name, Verdict.INSUFFICIENT)) != campaign.verdict:
            events.set_condition(db, name, campaign.verdict)
            change = f"went from {was} to {campaign.verdict} (p = {campaign.p_value:.2g})"
            severity = _SEVERITIES.get(campaign.verdict, "info")
            _alert(db, campaign, "verdict", severity, f"{subject} {change}. {campaign.reason}")
        for cause in CAUSES:
            name, spot = f"{cause} {campaign.id}", blind.get((campaign.id, cause))
            if spot and name not in announced:
                events.set_condition(db, name, "blind")
                _alert(db, campaign, cause, "warning", f"{subject} is blind. {spot.message}")
            elif not spot and name in announced:
                events.set_condition(db, name, None)
                _alert(db, campaign, cause, "info", f"{subject}: {cause} has cleared.")


def _alert(db: Database, campaign: CampaignStatus, cause: str, severity: str, message: str) -> None:
    events.add(
        db,
        "alert",
        message,
        cause=cause,
        severity=severity,
        campaign=campaign.id,
        vendor=campaign.vendor,
        verdict=campaign.verdict,
        p_value=campaign.p_value,
    )
