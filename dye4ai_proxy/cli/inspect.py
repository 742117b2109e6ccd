"""The command that judges a capture offline."""

from pathlib import Path

import click

from dye4ai_proxy.cli.options import FILE, json_option


@click.command()
@click.argument("file", type=FILE)
@json_option
def inspect(file: Path, as_json: bool) -> None:
    """Show what the gateway would make of a HAR file or a mitmproxy dump. It needs no home."""
    import json
    from collections import Counter

    from dye4ai_proxy.capture import inspection
    from dye4ai_proxy.capture.files import read_capture

    outcomes = Counter[str]()
    for one in inspection.inspect(read_capture(file)):
        outcome = one.reason or "dyeable"
        outcomes[outcome] += 1
        if one.problem:
            click.echo(f"Entry {one.index} is broken: {one.problem}.", err=True)
        if as_json:
            click.echo(json.dumps(vars(one)))
        else:
            said = " ".join((one.text or "")[:200].split())[:40]
            row = f"{one.index:>4}  {one.dialect or '-':<19}{outcome:<19}{one.model or '-'}  {said}"
            click.echo("".join(filter(str.isprintable, row)))
    if not as_json:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
        click.echo(f"{outcomes.total()} exchanges: {counts or 'none'}")
