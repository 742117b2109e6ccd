"""Commands by which a second home vouches that a plan came before its secret."""

from pathlib import Path

import click

from dye4ai_proxy.cli.options import FILE, asynchronous, json_option, out_option
from dye4ai_proxy.errors import InputError


@click.group()
def witness() -> None:
    """Have another party's home log a campaign's plan and add a nonce to its secret.

    After `campaign start --witness`, run `request`. The witness runs `sign`, and you `accept`.
    """


@witness.command()
@click.argument("campaign_id")
@out_option("request.json")
@asynchronous
async def request(campaign_id: str, out: Path) -> None:
    """Write the file to send to a campaign's witness. It holds only a hash."""
    from dye4ai_proxy.cli.opened import opened
    from dye4ai_proxy.home import write_file
    from dye4ai_proxy.record.signed import sign
    from dye4ai_proxy.record.witness import Request

    async with opened(campaign_id) as (_, keys, _, campaign):
        if not campaign.plan.witness:
            raise InputError(
                f"The plan of {campaign.id} names no witness.",
                mend="Start a new campaign with --witness.",
            )
        write_file(out, sign(Request(campaign.commitment), keys.signing_key) + b"\n", public=True)
    click.echo(f"Send {out} to the witness, who runs `dye4ai witness sign` on it.")


@witness.command()
@click.argument("file", type=FILE)
@out_option("receipt.json")
@asynchronous
async def sign(file: Path, out: Path) -> None:
    """As the witness: log another home's request, and write the receipt."""
    from dye4ai_proxy.cli.files import read_text
    from dye4ai_proxy.cli.opened import ledger_of
    from dye4ai_proxy.evidence.checks import checking
    from dye4ai_proxy.home import Home, write_file
    from dye4ai_proxy.ledger import witnessing
    from dye4ai_proxy.record import signed
    from dye4ai_proxy.record.witness import Request

    with checking("request", str(file), "Give the file that `dye4ai witness request` wrote."):
        asked, signer = signed.check(read_text(file).encode(), Request)
    home = Home.locate()
    async with ledger_of(home) as ledger:
        receipt = await ledger.write(witnessing.receipt_for, home.keys(), signer, asked.commitment)
    write_file(out, receipt + b"\n", public=True)
    click.echo(f"Logged for {signer}.\nSend {out} back, for `dye4ai witness accept`.")


@witness.command()
@click.argument("file", type=FILE)
@asynchronous
async def accept(file: Path) -> None:
    """Take a witness's receipt, and so start the campaign that waited for it."""
    from dye4ai_proxy.campaign.lifecycle import accept_receipt
    from dye4ai_proxy.cli.files import read_text
    from dye4ai_proxy.cli.opened import ledger_of
    from dye4ai_proxy.home import Home

    home = Home.locate()
    async with ledger_of(home) as ledger:
        campaign = await ledger.write(accept_receipt, home.keys(), read_text(file).encode())
    click.echo(f"{campaign.id} is witnessed, and has started.")


@witness.command()
@json_option
@asynchronous
async def log(as_json: bool) -> None:
    """As the witness: list every commitment that this home has logged."""
    from dye4ai_proxy.campaign.summary import date
    from dye4ai_proxy.cli.opened import ledger_of
    from dye4ai_proxy.cli.printing import show_json
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.ledger import witnessing

    home = Home.locate()
    async with ledger_of(home) as ledger:
        rows = [
            {"signer": r.signer, "number": r.number, "at": date(r.at), "commitment": r.commitment}
            for r in await ledger.read(witnessing.log)
        ]
    if as_json:
        show_json(rows)
    else:
        lines = ("  ".join(map(str, row.values())) for row in rows)
        click.echo("\n".join(lines) or "This home has witnessed nothing.")
