"""Commands that make a home and change its settings."""

import sys

import click

from dye4ai_proxy.cli.options import asynchronous
from dye4ai_proxy.cli.vendor import add_preset, warn_of_uncovered_vendors


@click.command()
@click.option("--new-ca", is_flag=True, help="Replace the CA and its key.")
@click.option("--vendor", "presets", multiple=True, help="A preset to list. Repeatable.")
@asynchronous
async def init(new_ca: bool, presets: tuple[str, ...]) -> None:
    """Make the home: settings, keys, ledger and CA.

    What is already there is kept, and the CA is widened to cover every listed vendor.
    """
    from dye4ai_proxy.cli.ca import announce_ca
    from dye4ai_proxy.gateway.ca import prepare_authority
    from dye4ai_proxy.home import Home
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
    if not (config.ledger.url_env or home.ledger_file.exists()):
        home.ledger_file.touch(mode=0o600)
    await announce_ca(home, config, is_new=new_ca)
    click.echo(f"The home is {home.root}. Back up dye.key: verdicts depend on it.")
    click.echo(f"Clients of the proxy must trust {home.ca_file}.")
    warn_of_uncovered_vendors(home)
    first = "" if config.vendors else "run `dye4ai vendor add` or edit config.toml, then "
    click.echo(f"Next, {first}run `dye4ai serve`.")


@click.group()
def config() -> None:
    """The settings in config.toml."""


@config.command("set")
@click.argument("setting")
@click.argument("value")
def set_(setting: str, value: str) -> None:
    """Change one setting, as in: dye4ai config set dye.gap_seconds 60"""
    import tomllib

    from dye4ai_proxy.home import Home

    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        parsed = value
    section, _, rest = setting.strip().partition(".")
    # A vendor's name may hold dots.
    path = tuple(filter(None, (section, *rest.rpartition(".")[::2])))
    (home := Home.locate()).configure({path: parsed})
    click.echo(f"Set {setting}." + " Run `dye4ai reload` to apply it." * home.is_served())
