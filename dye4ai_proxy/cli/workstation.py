"""Commands that run the daemon as the user's service, and point programs at it."""

import os
import shlex
from typing import TYPE_CHECKING

import click

from dye4ai_proxy.errors import InputError

if TYPE_CHECKING:
    from dye4ai_proxy.home import Home


@click.group()
def service() -> None:
    """The daemon as this user's service, under systemd or launchd."""


@service.command()
def install() -> None:
    """Start the daemon now and at each login."""
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.workstation.service import manager

    home = Home.locate()
    missing = [name for name, is_stored in _stored(home).items() if not is_stored]
    home.keys()
    (system := manager(home)).install()
    click.echo(f"Wrote {system.file}.")
    if missing:
        click.echo("It is not started: a service cannot see this shell's keys. Run:", err=True)
        for command in (*(f"key set {name}" for name in missing), "service install"):
            click.echo(f"  dye4ai {command}", err=True)
    elif system.start():
        click.echo(f"It runs. For its log: {system.log_command}")
        click.echo("Send programs through it with `dye4ai exec`, or see `dye4ai env -h`.")
    else:
        click.echo(f"No service manager answers. Later, run: {system.start_command}", err=True)


@service.command()
def uninstall() -> None:
    """Stop and remove the service. The ledger stays, with the settings and keys that open it."""
    from contextlib import suppress

    from dye4ai_proxy.errors import ConfigError
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.workstation.service import manager

    home = Home.locate()
    manager(home).uninstall()
    click.echo(f"The service is gone. The ledger and its keys stay in {home.root}.")
    click.echo("If your shell's profile runs `dye4ai env`, take that out, and open a new shell.")
    with suppress(ConfigError):
        for name in (name for name, is_stored in _stored(home).items() if is_stored):
            click.echo(f"{name} is still stored. To forget it: dye4ai key remove {name}")


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
def exec_(command: tuple[str, ...]) -> None:
    """Run one program through the proxy, as in: dye4ai exec -- python agent.py"""
    import signal

    environ = os.environ | _variables()
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environ)
    except OSError, ValueError:
        raise InputError(
            f"Cannot run {command[0]!r}.", mend="Check its name, and that it is executable."
        ) from None


@click.command()
@click.option("--shell", type=click.Choice(["sh", "fish"]), default="sh", help="Whose syntax.")
def env(shell: str) -> None:
    """Print the settings that send a shell through the proxy.

    Use it as: eval "$(dye4ai env)"
    """
    for name, value in _variables().items():
        if shell == "fish":
            escaped = value.replace("\\", "\\\\").replace("'", "\\'")
            click.echo(f"set -gx {name} '{escaped}';")
        else:
            click.echo(f"export {name}={shlex.quote(value)}")


def _variables() -> dict[str, str]:
    """With no daemon there are none: traffic fails open."""
    from dye4ai_proxy.home import Home
    from dye4ai_proxy.listening import listens
    from dye4ai_proxy.workstation.environment import through_proxy

    home = Home.locate()
    config = home.config()
    if listens(config.proxy.listen):
        return through_proxy(home, config, os.environ)
    where = f"No daemon listens at {config.proxy.listen}"
    click.echo(f"{where}, so traffic goes direct, unaudited. Run `dye4ai serve`.", err=True)
    return {}


def _stored(home: Home) -> dict[str, bool]:
    """Tell of each key whether it can be found with no help from the environment."""
    from dye4ai_proxy.keychain import Keychain

    keychain = Keychain(home.keychain.folder, {})
    return {name: bool(keychain.find(name)) for name in home.config().variables}
