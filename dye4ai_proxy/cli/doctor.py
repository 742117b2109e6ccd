"""The command that checks a set-up."""

import click

from dye4ai_proxy.cli.options import asynchronous, json_option

_COLOURS = {"ok": "green", "warning": "yellow", "failure": "red"}


@click.command()
@click.option("--test-alert", is_flag=True, help="Send a test to each alert channel.")
@json_option
@asynchronous
async def doctor(test_alert: bool, as_json: bool) -> None:
    """Check the home, this shell and each vendor. The exit status is 1 on any failure."""
    from dye4ai_proxy.cli.printing import show_json
    from dye4ai_proxy.doctor import examine
    from dye4ai_proxy.home import Home

    findings = []
    async for one in examine(Home.locate(), test_alert=test_alert):
        findings.append(one)
        if not as_json:
            level = click.style(f"{one.level:<9}", fg=_COLOURS[one.level])
            click.echo(
                f"{level}{one.check}: {one.message}" + f"\n{'':<9}{one.mend}" * bool(one.mend)
            )
    healthy = all(one.level != "failure" for one in findings)
    if as_json:
        show_json({"healthy": healthy, "checks": findings})
    if not healthy:
        raise click.exceptions.Exit(1)
