"""Commands that run the daemon, and give it new settings."""

import click

from dye4ai_proxy.errors import ConfigError

RELOAD_SECONDS = 120


@click.command()
@click.option("--no-proxy", is_flag=True, help="Touch no traffic; run standalone campaigns alone.")
@click.option("--json-logs", is_flag=True, help="Log one JSON object a line.")
@click.option("--worker", is_flag=True, hidden=True)
def serve(no_proxy: bool, json_logs: bool, worker: bool) -> None:
    """Run the daemon in the foreground: proxy, planting and scheduled probes."""
    from dye4ai_proxy.daemon import process
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.logs import start_logging

    start_logging(as_json=json_logs)
    home = Home.locate()
    process.run(
        process.follow(home)
        if worker
        else process.lead(home, relays=not no_proxy, json_logs=json_logs)
    )


@click.command()
def reload() -> None:
    """Have the daemon read its settings and keys again. No live stream is cut."""
    from contextlib import closing
    from http.client import HTTPConnection, HTTPException

    from dye4ai_proxy.home import Home

    home = Home.locate()
    address = home.config().proxy.admin_listen.from_here
    token = {"Authorization": f"Bearer {home.keys().reload_token}"}
    if not home.is_served():
        raise ConfigError("No daemon serves this home.", mend="Run `dye4ai serve`.")
    try:
        with closing(HTTPConnection(*address, timeout=RELOAD_SECONDS)) as daemon:
            daemon.request("POST", "/reload", headers=token)
            reply = daemon.getresponse()
            why = reply.read(4096).decode(errors="replace")
    except OSError, HTTPException:
        raise ConfigError(
            f"The daemon does not answer at {address}.",
            mend="If proxy.admin_listen has changed, restart the daemon.",
        ) from None
    if reply.status != 200:
        raise ConfigError("The old settings stay in force.", mend=why)
    click.echo("Reloaded.")
