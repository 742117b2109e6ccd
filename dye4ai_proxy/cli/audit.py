"""Commands that probe, report, pause and resume."""

import click

from dye4ai_proxy.cli.options import asynchronous, json_option
from dye4ai_proxy.errors import InputError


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

    async with Auditor.open(Home.locate()) as auditor:
        if await auditor.ledger.read(campaigns.is_paused):
            raise InputError("Probing is paused.", mend="Run `dye4ai resume` first.")
        known = (one for one in (await auditor.campaigns()).values() if not one.plan.reserve)
        await asyncio.gather(
            *(
                auditor.rounds.probe_now(one)
                for one in known
                if not obstacle(one.plan, auditor.config)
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


async def _show_status(as_json: bool) -> None:
    from dye4ai_proxy.campaign.status import status
    from dye4ai_proxy.cli.display import show_status
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import Ledger

    home = Home.locate()
    config = home.config()
    async with Ledger.open(home.require(home.ledger_file)) as ledger:
        show_status(await ledger.read(status, config, running=home.is_served()), as_json=as_json)


async def _set_paused(paused: bool) -> None:
    """The settings are not read, so a pause works even while they are broken."""
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import Ledger, campaigns

    home = Home.locate()
    async with Ledger.open(home.require(home.ledger_file)) as ledger:
        await ledger.write(campaigns.set_paused, paused)
