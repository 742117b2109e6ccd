"""Prints plans and statuses for people."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from dye4ai_proxy.campaign.status import MENDS, Status, VendorStatus
from dye4ai_proxy.campaign.summary import CampaignStatus, LookStatus
from dye4ai_proxy.cli.printing import row, show_json, show_verdict
from dye4ai_proxy.config import Config
from dye4ai_proxy.record.plan import GENERATIONS, Plan

if TYPE_CHECKING:
    from dye4ai_proxy.campaign.preview import Preview

_CONTROLS = {
    "baseline": "a look from before the first plant (--baseline). The verdict does not need one",
    "decoy": "an answer about a dye that was never planted",
    "unrelated_account": "an answer to an unrelated account, without which nothing is `detected`",
}


def show_status(status: Status, *, as_json: bool) -> None:
    if as_json:
        show_json(status)
        return
    daemon = "The daemon is running." if status.running else "The daemon is not running."
    click.echo(daemon + (" Planting and probing are paused." if status.paused else ""))
    if not status.campaigns:
        click.echo("No campaign has started, so nothing is sent. See `dye4ai campaign start -h`.")
    for campaign in status.campaigns:
        show_campaign(campaign)
    for vendor in status.vendors:
        _show_vendor(vendor)


def show_plan(plan: Plan, preview: Preview, config: Config) -> None:
    how = {
        "append": "each in a fork of a finished conversation, which sends its text a second time",
        "standalone": "each on its own, on a timer",
    }
    accounts = "an unrelated account and the planting one"
    if not preview.unrelated_account:
        accounts = "the planting account alone. Without another account's key in probe_key_env,"
        accounts += " the verdict can reach `retained` but never `detected`"
    histories = f", plus up to {preview.history_tokens:,} of history" * bool(preview.history_tokens)
    click.secho(f"A {plan.recipe.style} campaign at {plan.vendor} ({plan.url})", bold=True)
    row("Plants", f"{plan.plants}, {how[plan.mode]}")
    probes = f"{plan.model}, every {_duration(plan.probe_every_seconds)}, on {accounts}"
    row("Probes", "none: a reserve waits for a neutral party's" if plan.reserve else probes)
    row("Controls", "a decoy in every round" + ", and a baseline first" * plan.baseline)
    row("Test", f"accuses an honest vendor with chance at most {plan.alpha:g}, over all rounds")
    if plan.recipe.chained:
        row("Caution", "probes show the chain, so only the first round counts; see --own-hints")
    planting, round_ = preview.planting, preview.round
    row("Planting", f"{planting.requests:,} requests, about {planting.tokens:,} tokens{histories}")
    row("Each round", f"{round_.requests:,} requests, about {round_.tokens:,} tokens, a model")
    budget = f"{config.budget.requests_per_day:,} requests and {config.budget.tokens_per_day:,}"
    spread = f"; planting spreads over {preview.least_days} days or more" * (preview.least_days > 1)
    row("Budget", f"{budget} tokens a day{spread}")
    show_custody(plan)
    for title, body in (
        ("A plant's first request, with a made-up secret and no history:", preview.plant),
        ("A probe:", preview.probe),
    ):
        click.secho(f"\n{title}", bold=True)
        show_json(body)
    click.echo()


def show_campaign(campaign: CampaignStatus) -> None:
    reason = "It is a reserve, and is never probed." if campaign.state == "in_reserve" else None
    show_verdict(campaign.vendor, campaign.verdict, campaign.p_value, reason or campaign.reason)
    kind = f"{campaign.style}, {campaign.mode}, {campaign.model}"
    witnessed = "witnessed" if campaign.witnessed else "unwitnessed"
    row("Campaign", f"{campaign.id}: {kind}; {campaign.state.replace('_', ' ')}, {witnessed}")
    row("Planted", f"{campaign.planted} of {campaign.target}")
    for look in campaign.last_round:
        show_look(look, campaign.secret_size)
    lines = [
        ("Tested", ", ".join(campaign.models_tested)),
        ("Next round", campaign.next_round_at),
        ("Renewal", campaign.renews_at),
        ("Leaked", campaign.leaked_at),
        *(("Lacks", _CONTROLS[one]) for one in campaign.missing_controls if campaign.looks),
        *(("Caution", caution) for caution in campaign.cautions),
        *(("Problem", problem) for problem in campaign.problems),
    ]
    for label, text in lines:
        if text:
            row(label, text)


def show_look(look: LookStatus, secret_size: int) -> None:
    answers = f"{look.clean} answers scored, {look.flagged} flagged, {look.invalid} invalid"
    recall = ", ".join(f"{name} {count}/{secret_size}" for name, count in look.recall.items())
    row(f"Look {look.number}", f"{look.model}, {look.account} account: {answers}; {recall}")


def show_custody(plan: Plan) -> None:
    if plan.renew_every_seconds:
        every = _duration(plan.renew_every_seconds)
        row(
            "Renews",
            f"with a fresh dye every {every}; the last {GENERATIONS} are probed, each at this cost",
        )
    row(
        "Witness",
        plan.witness or "none, so a third party cannot tell that the secret was left to chance",
    )
    for text in plan.disclosures:
        row("Discloses", text)
    for name, digest in plan.attachments.items():
        row("Attached", f"{name}, SHA-256 {digest}")


def _show_vendor(vendor: VendorStatus) -> None:
    click.secho(f"\nTraffic to {vendor.name}", bold=True)
    if vendor.requests_seen:
        followed = f"{vendor.conversations_seen:,} conversations followed to their end"
        row("Seen", f"{vendor.requests_seen:,} requests; {followed}")
        row("Dyed", f"{vendor.conversations_dyed:,} conversations")
    else:
        row("Seen", "no employee's request. Only a standalone campaign can plant without any")
    _show_reasons("Skipped", "conversations", vendor.skipped)
    _show_reasons("Unfollowed", "requests", vendor.unfollowed)
    for fingerprint, count in vendor.unenrolled_keys.items():
        row("Other key", f"{fingerprint}, on {count:,} requests")
    spent = (
        f"{vendor.spent_today[unit]:,} of {cap:,} {unit}" for unit, cap in vendor.budget.items()
    )
    row("Spent today", ", ".join(spent))


def _show_reasons(label: str, unit: str, reasons: Mapping[str, int]) -> None:
    for reason, count in reasons.items():
        mend = f" ({MENDS[reason]})" if reason in MENDS else ""
        row(label, f"{count:,} {unit}: {reason}{mend}")


def _duration(seconds: float) -> str:
    units = {"days": 86_400, "hours": 3600, "minutes": 60}
    unit = next((name for name, size in units.items() if seconds >= 2 * size), "seconds")
    return f"{seconds / units.get(unit, 1):.4g} {unit}"
