"""Commands that keep API keys where a service can find them."""

import re
import sys
from contextlib import suppress

import click

from dye4ai_proxy.errors import ConfigError, InputError


def _variable(_: click.Context, __: click.Parameter, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InputError(
            "That is not the name of a variable.", mend="Give a name, such as OPENAI_API_KEY."
        )
    return name


@click.group()
def key() -> None:
    """API keys and logins, for a daemon that does not see your shell's environment."""


@key.command("set")
@click.argument("name", callback=_variable)
@click.option("--file", "in_file", is_flag=True, help="Use a private file, not the keyring.")
def set_(name: str, in_file: bool) -> None:
    """Store the value of NAME, which is asked for, or read from standard input."""
    import keyring
    from keyring.errors import KeyringError

    from dye4ai_proxy.home import Home, write_file
    from dye4ai_proxy.keychain import KEYRING_SERVICE, MAX_CHARACTERS, checked

    home = Home.locate()
    home.require(home.config_file)
    if sys.stdin.isatty():
        typed = click.prompt(name, hide_input=True)
    else:
        typed = sys.stdin.buffer.read(2 * MAX_CHARACTERS).decode("utf-8-sig", "replace")
    if not (value := checked(typed.strip(), "The value")):
        raise InputError("The value is empty.", mend="Type it, or pipe it in.")
    file = home.keychain.folder / name
    if in_file:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        write_file(file, value.encode())
    else:
        try:
            keyring.set_password(KEYRING_SERVICE, name, value)
        except KeyringError:
            raise ConfigError(
                "This machine has no unlocked keyring.", mend="Add --file to keep it in the home."
            ) from None
        file.unlink(missing_ok=True)
    click.echo(f"Stored {name} in {file if in_file else 'the keyring'}.")


@key.command()
@click.argument("name", callback=_variable)
def remove(name: str) -> None:
    """Forget a value that `dye4ai key set` stored."""
    import keyring
    from keyring.errors import KeyringError

    from dye4ai_proxy.home import Home
    from dye4ai_proxy.keychain import KEYRING_SERVICE

    (Home.locate().keychain.folder / name).unlink(missing_ok=True)
    with suppress(KeyringError):
        keyring.delete_password(KEYRING_SERVICE, name)
    click.echo(f"{name} is not stored any more.")
