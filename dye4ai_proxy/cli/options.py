"""What several commands share."""

import sys
from collections.abc import Callable, Coroutine
from functools import wraps
from pathlib import Path
from typing import Any

import click

from dye4ai_proxy.errors import InputError

FILE = click.Path(dir_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON alone.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")


def out_option[F: Callable[..., None]](example: str) -> Callable[[F], F]:
    return click.option("--out", type=FILE, required=True, help=f"Such as {example}.")


def confirm(question: str, *, yes: bool, undone: str) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError(f"{undone}, as nobody can be asked.", mend="Add --yes to approve it.")
    click.confirm(question, abort=True, err=True)


def asynchronous[**P](command: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        import asyncio

        asyncio.run(command(*args, **kwargs))

    return run
