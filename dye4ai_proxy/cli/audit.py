"""Commands that probe, report, pause and resume."""

import click

from dye4ai_proxy.cli.options import asynchronous, json_option
from dye4ai_proxy.errors import ConfigError, InputError


@click.command()
@json_option
@asynchronous
async def status(as_json: bool) -> None:
    """Show each campaign's verdict, and what became of each vendor's traffic."""
    await _show_status(as_json)


@click.command()
@json_option
@asynchronous
async def probe(as_json: bool) -> None:
    """Run one probe round now for every campaign, then show the status."""
    import asyncio

    from dye4ai_proxy.campaign.auditor import Auditor
    from dye4ai_proxy.campaign.opening import obstacle
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import campaigns

    home = Home.locate()
    async with Auditor.open(home, home.config()) as auditor:
        if await auditor.ledger.read(campaigns.is_paused):
            raise InputError("Probing is paused.", mend="Run `dye4ai resume` first.")
        if not as_json:
            click.echo("Probing. A round asks dozens of questions, and may take minutes.", err=True)
        known = (one for one in (await auditor.campaigns()).values() if not one.plan.reserve)
        await asyncio.gather(
            *(
                auditor.rounds.probe_now(one)
                for one in known
                if not obstacle(one.plan.vendor, one.plan.url, auditor.config)
            )
        )
    await _show_status(as_json)


@click.command()
@asynchronous
async def pause() -> None:
    """Stop all planting and probing, across restarts. Traffic still flows."""
    await _set_paused(True)
    click.echo("Paused. Nothing is planted or probed until `dye4ai resume`.")


@click.command()
@asynchronous
async def resume() -> None:
    """Restart planting and probing."""
    await _set_paused(False)
    click.echo("Resumed.")


@click.command()
@click.option("--last", type=click.IntRange(1, 10**6), default=50, help="How many to show.")
@json_option
@asynchronous
async def events(last: int, as_json: bool) -> None:
    """List the latest audit events and alerts. With --json, each is one line."""
    import json

    from dye4ai_proxy.admin.channels import fields
    from dye4ai_proxy.cli.opened import ledger_of
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger.events import latest

    async with ledger_of(Home.locate()) as ledger:
        for event in map(fields, await ledger.read(latest, last)):
            line = "{at}  {user}@{node}  {message}".format_map(event)
            click.echo(json.dumps(event) if as_json else line)


async def _show_status(as_json: bool) -> None:
    from dye4ai_proxy.campaign.status import status
    from dye4ai_proxy.cli.display import show_status
    from dye4ai_proxy.cli.opened import ledger_of
    from dye4ai_proxy.home import Home

    home = Home.locate()
    config = home.config()
    async with ledger_of(home, config) as ledger:
        show_status(await ledger.read(status, config, running=home.is_served()), as_json=as_json)


async def _set_paused(paused: bool) -> None:
    """A pause works even while the settings are broken, unless they alone lead to the ledger."""
    from dye4ai_proxy.cli.opened import ledger_of
    from dye4ai_proxy.config import Config
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import campaigns

    home = Home.locate()
    try:
        config = home.config()
    except ConfigError:
        if not home.ledger_file.exists():
            raise
        config = Config()
    async with ledger_of(home, config) as ledger:
        await ledger.write(campaigns.set_paused, paused)
