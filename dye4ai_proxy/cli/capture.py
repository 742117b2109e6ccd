"""Commands that record traffic for the simulator."""

import time
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from dye4ai_proxy.cli.options import asynchronous, json_option

if TYPE_CHECKING:
    from dye4ai_proxy.capture.vault import Header
    from dye4ai_proxy.home import Home

_DAEMON_SECONDS = 1.5
"""Time for a running daemon to notice a start, or to write its last conversations."""


@click.group()
def capture() -> None:
    """Record conversations, encrypted and expiring, for `dye4ai sim replay`."""


@capture.command()
@click.option("--hours", type=click.FloatRange(0, 720, True), default=24, help="Record this long.")
@click.option("--keep-days", type=click.FloatRange(0, 90, True), default=7, help="Then it expires.")
@json_option
@asynchronous
async def start(hours: float, keep_days: float, as_json: bool) -> None:
    """Start to record the text of employees' conversations. Tell them first."""
    import asyncio

    from dye4ai_proxy.capture.vault import Vault
    from dye4ai_proxy.cli.opened import ledger_of
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import events

    home = Home.locate()
    async with ledger_of(home) as ledger:
        await ledger.write(events.add, "capturing", "A capture of conversations was requested.")
    started = Vault(home).start(timedelta(hours=hours), timedelta(days=keep_days))
    if home.is_served():
        await asyncio.sleep(_DAEMON_SECONDS)
    else:
        click.echo("No daemon is running: nothing is recorded until `dye4ai serve`.", err=True)
    _show(home, started, f"Recording until {started.record_until:%F %R} UTC to", as_json)


@capture.command()
@json_option
def stop(as_json: bool) -> None:
    """Stop recording, and name the capture's file."""
    from dye4ai_proxy.capture.vault import Vault
    from dye4ai_proxy.home import Home

    home = Home.locate()
    home.require(home.config_file)
    time.sleep(_DAEMON_SECONDS * home.is_served())
    _show(home, Vault(home).stop(), "Stopped. The capture is", as_json)


def _show(home: Home, header: Header, lead: str, as_json: bool) -> None:
    import json

    from dye4ai_proxy.capture.vault import Vault

    file = Vault(home).file_of(header)
    if as_json:
        click.echo(json.dumps({"file": str(file), "expires_at": header.expires_at.isoformat()}))
    else:
        click.echo(f"{lead} {file}\nIt is destroyed at {header.expires_at:%F %R} UTC.")
