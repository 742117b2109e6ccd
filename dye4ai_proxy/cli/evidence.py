"""Commands that export, verify and re-run evidence."""

from pathlib import Path

import click

from dye4ai_proxy.cli.options import (
    FILE,
    asynchronous,
    confirm,
    json_option,
    out_option,
    yes_option,
)


@click.group()
def evidence() -> None:
    """Evidence that someone who does not trust you can check."""


@evidence.command()
@click.argument("campaign_id")
@out_option("evidence.zip")
@yes_option
@json_option
@asynchronous
async def export(campaign_id: str, out: Path, yes: bool, as_json: bool) -> None:
    """Write a campaign's bundle. This reveals its secret, and so ends it."""
    from dye4ai_proxy.cli.opened import opened
    from dye4ai_proxy.cli.printing import show_json
    from dye4ai_proxy.evidence import contents
    from dye4ai_proxy.evidence.export import export

    async with opened(campaign_id) as home:
        home.require_secret()
        click.echo(
            f"The bundle reveals the secret of {home.campaign.id}. That ends the campaign and its "
            "renewals, and a vendor that sees it can defeat any later re-run.",
            err=True,
        )
        confirm("Export it?", yes=yes, undone="Nothing was exported")
        case, unstamped = await export(home.home, home.ledger, home.campaign, out)
    if unstamped:
        click.echo(f"{unstamped.cause} Export again to stamp the record's end.", err=True)
    conclusion = contents.conclude(case)
    if as_json:
        show_json(conclusion)
    else:
        click.echo(f"Wrote {out}: {conclusion.verdict} (p = {conclusion.p_value:.2g}).")
        click.echo("Read the report.html in it. The vendor's answers stand there as it gave them.")
        click.echo(f"Whoever verifies it also needs {home.home.root / 'signing.pub'}.")


@evidence.command()
@click.argument("file", type=FILE)
@click.option("--key", required=True, help="The signer's signing.pub, from a source you trust.")
@click.option("--witness-key", help="Require that this signing.pub witnessed the plan.")
@click.option("--timestamp-root", type=FILE, help="Require time-stamps under this root, in PEM.")
@click.option(
    "--rerun", "reruns", type=FILE, multiple=True, help="Score a neutral party's answers."
)
@json_option
def verify(
    file: Path,
    key: str,
    witness_key: str | None,
    timestamp_root: Path | None,
    reruns: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Check a bundle, and work out its verdict afresh. It needs no home and no network."""
    from dye4ai_proxy.cli.files import read_key, read_text
    from dye4ai_proxy.cli.verified import show_verified
    from dye4ai_proxy.evidence.challenge import score_rerun
    from dye4ai_proxy.evidence.verify import verify

    witness = read_key(witness_key) if witness_key else None
    root = read_text(timestamp_root) if timestamp_root else None
    case = verify(file, read_key(key), witness, root)
    scored = [score_rerun(case, read_text(path).encode()) for path in reruns]
    trusted = {"witness": witness is not None, "timestamps": root is not None}
    show_verified(case, scored, trusted, as_json=as_json)


@evidence.command()
@click.argument("campaign_id")
@out_option("challenge.json")
@asynchronous
async def challenge(campaign_id: str, out: Path) -> None:
    """Invite a neutral party to send a campaign's probes. It reveals no secret."""
    from dye4ai_proxy.cli.opened import opened
    from dye4ai_proxy.evidence.rerun import issue
    from dye4ai_proxy.home import writing

    async with opened(campaign_id) as home:
        home.require_secret()
        with writing(out) as file:
            file.write(await home.ledger.write(issue, home.keys, home.campaign) + b"\n")
    click.echo(f"Send {out} to the neutral party, who runs `dye4ai evidence rerun` on it.")
    click.echo("Export the campaign only once that is done.")


@evidence.command()
@click.argument("file", type=FILE)
@click.option("--vendor", help="Your entry for the vendor.  [default: the one at the plan's URL]")
@click.option("--model", "models", multiple=True, help="Up to 4.  [default: the plan's]")
@out_option("rerun.json")
@yes_option
@asynchronous
async def rerun(
    file: Path, vendor: str | None, models: tuple[str, ...], out: Path, yes: bool
) -> None:
    """As a neutral party: send a challenge's probes from your own account, and sign the answers."""
    from dye4ai_proxy.campaign.auditor import Auditor
    from dye4ai_proxy.cli.files import read_text
    from dye4ai_proxy.evidence.rerun import Invitation
    from dye4ai_proxy.home import Home, writing

    invitation = Invitation.read(read_text(file).encode())
    home = Home.locate()
    async with Auditor.open(home, home.config()) as auditor:
        vendor = vendor or invitation.vendor_in(auditor.config)
        url, probes = auditor.config.vendor(vendor).url, invitation.probes
        click.echo(f"{invitation.campaign.plan.signer} asks you to send {url} {len(probes)} probes")
        click.echo(f"for each model, such as: {probes[0]!r}")
        confirm("Send them?", yes=yes, undone="Nothing was sent")
        with writing(out) as answers:
            answers.write(await invitation.answer(auditor, vendor, list(models)) + b"\n")
    click.echo(f"Keep {out}. With the bundle, `dye4ai evidence verify --rerun {out}` scores it.")
