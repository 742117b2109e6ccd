"""Commands that add known vendors to the settings."""

from typing import TYPE_CHECKING

import click

from dye4ai_proxy.errors import InputError

if TYPE_CHECKING:
    from dye4ai_proxy.home import Home


@click.group()
def vendor() -> None:
    """Known vendors, and their keys."""


@vendor.command()
def presets() -> None:
    """List the vendors that `vendor add` knows."""
    from dye4ai_proxy.presets import PRESETS

    for name, preset in PRESETS.items():
        needs = "".join(f"  --{blank}" for blank in preset.blanks)
        click.echo(f"{name:<14}{preset.dialect:<20}{preset.url}{needs}")


@vendor.command()
@click.argument("preset")
@click.option("--name", help="The entry's name, as for a second account.  [default: the preset's]")
@click.option("--key-env", multiple=True, help="A variable that holds a company key. Repeatable.")
@click.option("--probe-key-env", help="The variable that holds an unrelated account's key.")
@click.option("--url", help="The vendor's own host, where it speaks as the preset does.")
@click.option("--resource", help="Azure: the resource's name.")
@click.option("--region", help="Bedrock: the region.")
@click.option("--project", help="Vertex: the project's id.")
def add(
    preset: str,
    name: str | None,
    key_env: tuple[str, ...],
    probe_key_env: str | None,
    url: str | None,
    **blanks: str | None,
) -> None:
    """Add a known vendor to config.toml."""
    from dye4ai_proxy.gateway.ca import prepare_authority
    from dye4ai_proxy.home import Home

    home = Home.locate()
    add_preset(home, preset, name or preset, key_env, probe_key_env, url, blanks)
    trusted = home.require(home.ca_file).read_bytes()
    if prepare_authority(home, home.config()).pem != trusted:
        click.echo(f"The CA now covers it too. Give clients of the proxy {home.ca_file} again.")
    warn_of_uncovered_vendors(home)
    if home.is_served():
        click.echo("Then run `dye4ai reload`.")


@vendor.command()
@click.argument("variable")
def fingerprint(variable: str) -> None:
    """Print the fingerprint by which `status` would name the key in a variable."""
    from dye4ai_proxy.home import Home

    home = Home.locate()
    if not (key := home.keychain.find(variable)):
        raise InputError(
            "That variable is not set.", mend="Give the name of a variable, not the key itself."
        )
    click.echo(home.keys().fingerprint(key))


def add_preset(
    home: Home,
    preset_name: str,
    name: str,
    key_variables: tuple[str, ...] = (),
    probe_variable: str | None = None,
    url: str | None = None,
    blanks: dict[str, str | None] | None = None,
) -> None:
    from dye4ai_proxy.presets import PRESETS

    if not (preset := PRESETS.get(preset_name)):
        raise InputError(f"No preset is called {preset_name!r}.", mend=f"Use {', '.join(PRESETS)}.")
    if name in home.config().vendors:
        raise InputError(f"{name} is already listed.", mend="For another account, add --name.")
    values = {"model": "{model}", **(blanks or {})}
    if missing := [blank for blank in preset.blanks if not values.get(blank)]:
        raise InputError(
            f"The {preset_name} preset needs your {missing[0]}.",
            mend=f"Run `dye4ai vendor add {preset_name} --{missing[0]} {missing[0].upper()}`.",
        )
    keys = list(key_variables or filter(None, [preset.key_variable]))
    entry = {
        "url": url or preset.url.format_map(values),
        "dialect": preset.dialect,
        "path": preset.path and preset.path.format_map(values),
        "key_header": preset.key_header,
        "api_key_env": keys[0] if len(keys) == 1 else keys,
        "probe_key_env": probe_variable,
    }
    home.configure({("vendors", name, key): value for key, value in entry.items() if value})
    click.echo(f"Added [vendors.{name}] to {home.config_file}.")
    if keys:
        click.echo(f"{' and '.join(keys)} must hold a key of the company's, never a personal one.")
    if not probe_variable:
        click.echo("To reach `detected`, add a probe_key_env there, for an unrelated account.")


def warn_of_uncovered_vendors(home: Home) -> None:
    from dye4ai_proxy.gateway.ca import Authority

    authority = Authority.load(home)
    for name, listed in home.config().vendors.items():
        if listed.url.scheme == "https" and not authority.covers(listed.url.host):
            click.echo(f"The CA does not cover {name}: see `dye4ai ca request -h`.", err=True)
