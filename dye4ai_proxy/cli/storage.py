"""Commands that back up a home, restore one, and move its ledger to PostgreSQL."""

from pathlib import Path

import click

from dye4ai_proxy.cli.options import FILE, out_option
from dye4ai_proxy.errors import InputError


@click.command()
@out_option("backup.zip")
@click.option("--no-ledger", is_flag=True, help="Only what another node of the fleet needs.")
def backup(out: Path, no_ledger: bool) -> None:
    """Write the settings, keys, CA and ledger to one file. The daemon may go on running."""
    from dye4ai_proxy.backup import back_up
    from dye4ai_proxy.home import Home

    back_up(Home.locate(), out, with_ledger=not no_ledger)
    click.echo(f"Wrote {out}. It holds dye.key and the CA's key, so guard it as you do the home.")


@click.command()
@click.argument("file", type=FILE)
def restore(file: Path) -> None:
    """Make a new home from a backup."""
    from dye4ai_proxy import backup
    from dye4ai_proxy.home import Home

    backup.restore(home := Home.locate(), file)
    click.echo(f"Restored {home.root}. API keys are in no backup: `dye4ai doctor` names them.")


@click.group()
def ledger() -> None:
    """Where the ledger is kept."""


@ledger.command()
@click.option("--url-env", default="DYE4AI_LEDGER_URL", help="Holds the database's URL.")
def move(url_env: str) -> None:
    """Move the ledger into an empty PostgreSQL database, for a fleet to share."""
    import asyncio
    from functools import partial

    from dye4ai_proxy.cli.ca import announce_ca
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import copying, location
    from dye4ai_proxy.ledger.sqlite import Sqlite

    home = Home.locate()
    variable = home.config().ledger.url_env or url_env
    if not home.ledger_file.exists():
        raise InputError(f"{home.root} has no ledger.db.", mend="It may have moved already.")
    if home.is_served():
        raise InputError("The daemon still writes to this ledger.", mend="Stop it first.")
    copying.copy(partial(Sqlite, home.ledger_file), location.shared_source(home, variable))
    home.configure({("ledger", "url_env"): variable})
    kept = home.ledger_file.replace(home.ledger_file.with_suffix(".db.moved"))
    asyncio.run(announce_ca(home, home.config(), is_new=False))
    click.echo(f"The ledger is in PostgreSQL. Its last state here stays as {kept}.")
    click.echo("For each further node, run `dye4ai backup --no-ledger` here and `restore` there.")
