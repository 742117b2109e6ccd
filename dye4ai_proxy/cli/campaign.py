"""Commands that start a campaign, show it, and end it."""

from pathlib import Path
from typing import Any

import click

from dye4ai_proxy.cli.options import FILE, asynchronous, confirm, json_option, yes_option
from dye4ai_proxy.errors import InputError

MAX_NOTE_CHARACTERS = 2000


@click.group()
def campaign() -> None:
    """A campaign is one dye at one vendor account, with its test plan."""


@campaign.command()
@click.argument("vendor")
@click.option("--model", required=True, help="The model to probe: a name, or a pattern with *.")
@click.option(
    "--plants",
    type=click.IntRange(1, 100_000),
    help="Conversations to dye.  [default: 96, or 160 in the paper style]",
)
@click.option("--style", type=click.Choice(["mirrored", "primed", "paper"]), default="mirrored")
@click.option(
    "--mode",
    type=click.Choice(["append", "standalone"]),
    default="append",
    help="Fork employees' finished conversations, or plant on a timer.",
)
@click.option("--baseline", is_flag=True, help="Probe once before the first plant, as a control.")
@click.option("--reserve", is_flag=True, help="Plant, but leave the probing to a neutral party.")
@click.option("--witness", help="The signing.pub of a home that must log the plan first.")
@click.option("--attach", type=FILE, multiple=True, help="A file to commit to, such as the terms.")
@click.option("--disclose", multiple=True, help="Anything else that sees plants, such as a log.")
@click.option("--wordings", type=FILE, help="A TOML file of your own wordings.")
@click.option(
    "--encoding",
    type=click.Choice(["decimal", "hex", "octal", "binary", "words"]),
    default="decimal",
    help="Paper style: how items are written.",
)
@click.option("--own-hints", is_flag=True, help="Paper style: a hint for each item, not a chain.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and start nothing.")
@yes_option
@json_option
@asynchronous
async def start(
    wordings: Path | None,
    witness: str | None,
    attach: tuple[Path, ...],
    disclose: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Show a campaign's plan, sample requests and cost, commit to the plan, and start it."""
    from dye4ai_proxy.campaign import drafting, lifecycle
    from dye4ai_proxy.campaign.preview import preview
    from dye4ai_proxy.campaign.stamping import stamp
    from dye4ai_proxy.cli.display import show_plan
    from dye4ai_proxy.cli.files import read_attachments, read_key
    from dye4ai_proxy.cli.printing import show_json
    from dye4ai_proxy.config import read_toml
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import campaigns
    from dye4ai_proxy.ledger.location import open_ledger
    from dye4ai_proxy.vendor.accounts import Accounts

    home = Home.locate()
    config, keys = home.config(), home.keys()
    custom = read_toml(wordings) if wordings else {}
    if wordings and not custom:
        raise InputError(
            f"{wordings} holds no wordings.", mend="Add some, or leave --wordings out."
        )
    wishes = drafting.Wishes(
        wordings=custom,
        witness=read_key(witness) if witness else None,
        attachments=read_attachments(attach),
        disclosures=tuple(map(_note, disclose)),
        **choices,
    )
    accounts = Accounts.load(wishes.vendor, config.vendor(wishes.vendor), home.keychain)
    async with open_ledger(home, config) as ledger:
        serial = await ledger.read(campaigns.next_serial)
        plan = drafting.draft(wishes, config, keys, accounts, serial)
        shown = preview(plan, accounts, config)
        if not as_json:
            show_plan(plan, shown, config)
        if not dry_run:
            confirm("Start this campaign?", yes=yes, undone="Nothing was started")
            new = drafting.commit(plan, keys)
            stamped = await stamp(home, config, new.commitment)
            await ledger.write(lifecycle.start, keys, new, stamped, wishes.attachments.values())
        paused = await ledger.read(campaigns.is_paused)

    if as_json:
        commitment = None if dry_run else new.commitment
        show_json({"id": None if dry_run else plan.id, "commitment": commitment, "preview": shown})
    elif dry_run:
        click.echo("This was a dry run: nothing was started.")
    else:
        click.echo(f"Started {plan.id}. Its commitment is {new.commitment}.")
        if plan.witness:
            click.echo(f"It waits for its witness: run `dye4ai witness request {plan.id}`.")
        if paused:
            click.echo("Everything is paused: it waits for `dye4ai resume`.")
        if not home.is_served():
            click.echo("No daemon is running: it waits for `dye4ai serve`.")


@campaign.command()
@click.argument("campaign_id")
@json_option
@asynchronous
async def show(campaign_id: str, as_json: bool) -> None:
    """Show a campaign's standing, its plan and every look. No secret, and no answer."""
    from dataclasses import asdict

    from dye4ai_proxy.campaign import status, summary
    from dye4ai_proxy.campaign.opening import find
    from dye4ai_proxy.cli.display import show_campaign, show_custody, show_look
    from dye4ai_proxy.cli.opened import opened
    from dye4ai_proxy.cli.printing import row, show_json
    from dye4ai_proxy.ledger import entries

    async with opened(campaign_id) as (home, _, ledger, campaign):
        stored, plan = await ledger.read(find, campaign.id), campaign.plan
        standing = (await ledger.read(status.of_campaign, home.config(), stored)).standing
        history = await ledger.read(entries.history, plan)
    rounds = [
        (
            one.number,
            one.occasion,
            summary.date(one.at),
            list(map(summary.LookStatus.of, one.taken)),
        )
        for one in history.rounds
    ]
    if as_json:
        named = [dict(zip(("number", "occasion", "at", "looks"), r, strict=True)) for r in rounds]
        show_json(asdict(standing) | {"plan": plan.model_dump(mode="json"), "rounds": named})
        return
    show_campaign(standing)
    click.secho("\nPlan", bold=True)
    row("Committed", f"{plan.started_at}, as {campaign.commitment}")
    row("Vendor", f"{plan.url}, in {plan.dialect}")
    row("Time-stamps", str(len(history.stamps)))
    show_custody(plan)
    for number, occasion, at, looks in rounds:
        click.secho(f"\nRound {number}, {occasion.replace('_', ' ')}, {at}", bold=True)
        for look in looks:
            show_look(look, standing.secret_size)


@campaign.command()
@click.argument("campaign_id")
@yes_option
@asynchronous
async def stop(campaign_id: str, yes: bool) -> None:
    """End a campaign for good. Its verdict stands, and it can still be exported."""
    from dye4ai_proxy.campaign import lifecycle
    from dye4ai_proxy.cli.opened import opened
    from dye4ai_proxy.ledger import campaigns

    async with opened(campaign_id) as (_, keys, ledger, campaign):
        confirm(f"End {campaign.id} for good?", yes=yes, undone="Nothing was stopped")
        await ledger.write(lifecycle.end, keys, campaign.id, "stopped")
        successor = await ledger.read(campaigns.successor, campaign.id)
    renewal = f"It was renewed as {successor}, which is not affected." if successor else ""
    click.echo(f"{campaign.id} has ended. {renewal}".strip())


@campaign.command()
@click.argument("campaign_id")
@click.option(
    "--at", help="When it may first have leaked, in ISO 8601; UTC unless it says.  [default: now]"
)
@click.option("--note", default="No cause was given.", help="How it leaked, for the record.")
@yes_option
@asynchronous
async def leak(campaign_id: str, at: str | None, note: str, yes: bool) -> None:
    """Declare that a secret got out by another route. No answer from then on can accuse."""
    from dye4ai_proxy.campaign.lifecycle import declare_leak
    from dye4ai_proxy.campaign.summary import date
    from dye4ai_proxy.cli.opened import opened
    from dye4ai_proxy.record.facts import Leaked

    leaked = Leaked(_past_time(at), _note(note))
    async with opened(campaign_id) as (_, keys, ledger, campaign):
        since = f"every answer to {campaign.id} from {date(leaked.since)} on"
        confirm(f"Flag {since}, for good?", yes=yes, undone="No leak was declared")
        await ledger.write(declare_leak, keys, campaign.id, leaked)
    click.echo(f"Flagged {since}. Start a new campaign to go on auditing.")


def _note(text: str) -> str:
    if len(text) > MAX_NOTE_CHARACTERS:
        raise InputError(f"A note is over {MAX_NOTE_CHARACTERS} characters.", mend="Shorten it.")
    return text.encode(errors="replace").decode()


def _past_time(text: str | None) -> float:
    from datetime import UTC, datetime

    now = datetime.now(UTC)
    try:
        moment = datetime.fromisoformat(text.strip()) if text else now
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        seconds = -1
    if not 0 <= seconds <= now.timestamp():
        raise InputError(
            "--at is not a time in the past.",
            mend="Write it as 2027-01-31 or 2027-01-31T14:00+01:00. With no offset it is UTC.",
        )
    return seconds
