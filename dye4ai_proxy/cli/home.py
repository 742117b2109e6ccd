"""Commands that make a home and serve it."""

import sys

import click

from dye4ai_proxy.cli.options import asynchronous
from dye4ai_proxy.cli.vendor import add_preset, warn_of_uncovered_vendors


@click.command()
@click.option("--new-ca", is_flag=True, help="Replace the CA, so that it covers new vendors.")
@click.option("--vendor", "presets", multiple=True, help="A preset to list. Repeatable.")
@asynchronous
async def init(new_ca: bool, presets: tuple[str, ...]) -> None:
    """Make the home: settings, keys, ledger and CA. What is already there is kept."""
    from dye4ai_proxy.gateway.ca import prepare_authority
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import Ledger
    from dye4ai_proxy.presets import PRESETS

    home = Home.locate()
    home.create()
    if not (presets or home.config().vendors) and sys.stdin.isatty():
        plain = ", ".join(name for name, preset in PRESETS.items() if not preset.blanks)
        answer = click.prompt(f"Vendors to audit, if any ({plain})", default="", show_default=False)
        presets = tuple(answer.replace(",", " ").split())
    for preset in presets:
        if preset not in home.config().vendors:
            add_preset(home, preset, preset)
    config = home.config()
    prepare_authority(home, config, replace=new_ca)
    async with Ledger.open(home.ledger_file):
        click.echo(f"The home is {home.root}. Back up dye.key: verdicts depend on it.")
    click.echo(f"Clients of the proxy must trust {home.ca_file}.")
    warn_of_uncovered_vendors(home)
    first = "" if config.vendors else "run `dye4ai vendor add` or edit config.toml, then "
    click.echo(f"Next, {first}run `dye4ai serve`.")


@click.command()
@click.option("--no-proxy", is_flag=True, help="Touch no traffic; run standalone campaigns alone.")
@asynchronous
async def serve(no_proxy: bool) -> None:
    """Run the daemon in the foreground: proxy, planting and scheduled probes."""
    from dye4ai_proxy.daemon import Proxy, daemon
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.listening import until_signalled
    from dye4ai_proxy.logs import start_logging

    proxy: Proxy | None = None
    if not no_proxy:
        from dye4ai_proxy.gateway.proxy import embedded_proxy as proxy

    start_logging()
    async with daemon(Home.locate(), proxy):
        await until_signalled()
