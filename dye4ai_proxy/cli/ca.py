"""Commands that put the gateway under the company's own root."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dye4ai_proxy.cli.options import FILE, asynchronous, out_option
from dye4ai_proxy.errors import InputError

if TYPE_CHECKING:
    from dye4ai_proxy.config import Config
    from dye4ai_proxy.home import Home


@click.group()
def ca() -> None:
    """Use an intermediate CA of the company's, so that clients need trust nothing new."""


@ca.command()
@out_option("dye4ai.csr")
def request(out: Path) -> None:
    """Write a signing request for a CA that covers the listed vendors and the presets.

    Have the company's CA sign it with its extensions, and give the result to `dye4ai ca import`.
    """
    from dye4ai_proxy.gateway import company_ca
    from dye4ai_proxy.home import Home, write_file

    home = Home.locate()
    write_file(out, company_ca.request(home, home.config()), public=True)
    click.echo(f"Have {out} signed, with its extensions. Then run `dye4ai ca import`.")


@ca.command("import")
@click.argument("chain", type=FILE)
@click.option("--key", type=FILE, help="Its key.  [default: that of `dye4ai ca request`]")
@click.option("--unconstrained", is_flag=True, help="Accept a CA with no name constraints.")
@asynchronous
async def import_(chain: Path, key: Path | None, unconstrained: bool) -> None:
    """Sign with the CA in CHAIN, a PEM file that also holds its issuers up to the root."""
    from dye4ai_proxy.cli.files import read_bytes
    from dye4ai_proxy.gateway import company_ca
    from dye4ai_proxy.home import Home

    home = Home.locate()
    config, requested = home.config(), company_ca.pending_key_file(home)
    if not (key or requested.exists()):
        raise InputError("This home has requested no CA.", mend="Name its key with --key.")
    pems = read_bytes(chain), read_bytes(key or requested)
    company_ca.adopt(*pems, config, unconstrained=unconstrained).save(home)
    await announce_ca(home, config, is_new=True)
    click.echo(f"Imported. {home.ca_file} now holds the company's root. Run `dye4ai reload`.")


async def announce_ca(home: Home, config: Config, *, is_new: bool) -> None:
    """Bring the ledger up to date, and tell a fleet that this CA is the one to hold."""
    from dye4ai_proxy.ledger import fleet
    from dye4ai_proxy.ledger.location import CA, open_ledger

    if is_new:
        async with open_ledger(home, config, new_ca=True) as ledger:
            await ledger.write(fleet.forget, CA)
    async with open_ledger(home, config) as ledger:
        await ledger.write(lambda _: None)
