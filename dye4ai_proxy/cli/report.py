"""The command that writes the periodic report."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from dye4ai_proxy.cli.options import asynchronous, out_option
from dye4ai_proxy.errors import InputError

DAYS = 30


@click.command()
@out_option("report.html")
@click.option("--month", type=click.DateTime(["%Y-%m"]), help="[default: the last 30 days]")
@asynchronous
async def report(out: Path, month: datetime | None) -> None:
    """Write the audit's report: verdicts, models, coverage, blind days and spend. No secret."""
    from dye4ai_proxy.cli.opened import ledger_of
    from dye4ai_proxy.home import Home, write_file
    from dye4ai_proxy.ledger.requests import DAY
    from dye4ai_proxy.report.periodic import periodic_report

    now = datetime.now(UTC)
    start, end = now - timedelta(DAYS - 1), now + timedelta(1)
    if month:
        if not 0 <= (start := month.replace(tzinfo=UTC)).timestamp() <= now.timestamp():
            raise InputError(
                f"No audit has run in {month:%Y-%m}.", mend="Give a month that has begun."
            )
        end = min(end, (start + timedelta(31)).replace(day=1))
    days = range(int(start.timestamp() // DAY), int(end.timestamp() // DAY))
    home = Home.locate()
    async with ledger_of(home) as ledger:
        page = await ledger.read(periodic_report, home.config(), days, now.timestamp())
    write_file(out, page.encode(), public=True)
    click.echo(f"Wrote {out}.")
