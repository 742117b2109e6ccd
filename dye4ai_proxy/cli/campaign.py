"""The command that starts a campaign."""

import sys
from pathlib import Path
from typing import Any

import click

from dye4ai_proxy.cli.options import asynchronous, json_option
from dye4ai_proxy.errors import InputError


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
@click.option(
    "--wordings",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A TOML file of your own wordings.",
)
@click.option(
    "--encoding",
    type=click.Choice(["decimal", "hex", "octal", "binary", "words"]),
    default="decimal",
    help="Paper style: how items are written.",
)
@click.option("--own-hints", is_flag=True, help="Paper style: a hint for each item, not a chain.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and start nothing.")
@click.option("--yes", "-y", is_flag=True, help="Start without asking.")
@json_option
@asynchronous
async def start(
    wordings: Path | None, dry_run: bool, yes: bool, as_json: bool, **choices: Any
) -> None:
    """Show a campaign's plan, sample requests and cost, commit to the plan, and start it."""
    from dye4ai_proxy.campaign import drafting
    from dye4ai_proxy.campaign.plan import Campaign
    from dye4ai_proxy.campaign.preview import preview
    from dye4ai_proxy.cli.display import show_json, show_plan
    from dye4ai_proxy.config import read_toml
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import Ledger, campaigns
    from dye4ai_proxy.vendor.accounts import Accounts

    home = Home.locate()
    config, keys = home.config(), home.keys()
    wishes = drafting.Wishes(wordings=read_toml(wordings) if wordings else {}, **choices)
    accounts = Accounts.load(wishes.vendor, config.vendor(wishes.vendor))
    async with Ledger.open(home.ledger_file) as ledger:
        serial = await ledger.read(campaigns.next_serial)
        plan = drafting.draft(wishes, config, keys, accounts, serial)
        shown = preview(plan, accounts, config)
        if not as_json:
            show_plan(plan, shown, config)
        if not dry_run:
            if not yes:
                _confirm(can_ask=sys.stdin.isatty() and not as_json)
            new = Campaign.commit(plan, keys)
            await ledger.write(drafting.start, new)
        paused = await ledger.read(campaigns.is_paused)

    if as_json:
        commitment = None if dry_run else new.stored.commitment
        show_json({"id": None if dry_run else plan.id, "commitment": commitment, "preview": shown})
    elif dry_run:
        click.echo("This was a dry run: nothing was started.")
    else:
        click.echo(f"Started {plan.id}. Its commitment is {new.stored.commitment}.")
        if paused:
            click.echo("Everything is paused: it waits for `dye4ai resume`.")
        if not home.is_served():
            click.echo("No daemon is running: it waits for `dye4ai serve`.")


def _confirm(*, can_ask: bool) -> None:
    if not can_ask:
        raise InputError(
            "Nothing was started, as nobody can be asked to approve the plan.",
            mend="Add --yes to approve it.",
        )
    click.confirm("Start this campaign?", abort=True)
