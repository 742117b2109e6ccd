"""Commands that make a home and serve it."""

import click

from dye4ai_proxy.cli.options import asynchronous


@click.command()
@click.option("--new-ca", is_flag=True, help="Replace the CA, so that it covers new vendors.")
@asynchronous
async def init(new_ca: bool) -> None:
    """Make the home: settings, keys, ledger and CA. What is already there is kept."""
    from dye4ai_proxy.gateway.ca import prepare_authority
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import Ledger

    home = Home.locate()
    home.create()
    config = home.config()
    authority = prepare_authority(home, config, replace=new_ca)
    async with Ledger.open(home.ledger_file):
        click.echo(f"The home is {home.root}. Back up dye.key: verdicts depend on it.")
    click.echo(f"Clients of the proxy must trust {home.ca_file}.")
    for name, vendor in config.vendors.items():
        if vendor.url.scheme == "https" and not authority.covers(vendor.url.host):
            click.echo(f"That CA does not cover {name}: run `dye4ai init --new-ca`.", err=True)
    first = "" if config.vendors else f"list a vendor in {home.config_file}, then "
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
