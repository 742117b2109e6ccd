"""What the watermark commands share: keys, files and the form of a finding."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dye4ai_proxy.cli.printing import row, show_verdict
from dye4ai_proxy.cli.recipe import require_extra
from dye4ai_proxy.errors import InputError

if TYPE_CHECKING:
    from dye4ai_proxy.watermark import Finding, Key

# Unchecked, so that one bad name cannot keep the other files from being scored.
files_argument = click.argument(
    "files", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path)
)
recipient_option = click.option(
    "--recipient", default="", help="A vendor or customer, who gets a key of their own."
)
recipients_option = click.option(
    "--recipient",
    "recipients",
    multiple=True,
    help="Whose key to try. With several, the best is named and p is corrected.",
)
strength_option = click.option("--strength", type=float, help="[default: the scheme's own]")


def keys_of(recipients: Iterable[str]) -> dict[str, Key]:
    require_extra("numpy", "tokenizers", "PIL", "torch", "transformers", "diffusers")
    from dye4ai_proxy.watermark import Key

    return {name: Key.of_home(name) for name in list(recipients) or [""]}


def key_of(recipient: str) -> Key:
    return keys_of([recipient])[recipient]


def text_of(file: Path) -> str:
    from dye4ai_proxy.cli.files import read_text

    if "\0" in (text := read_text(file)):
        raise InputError(f"{file} is not UTF-8 text.", mend="Check that it is the right file.")
    return text


def score_each(
    files: Iterable[Path],
    scheme: str,
    score: Callable[[Path], Mapping[str, Finding]],
    *,
    as_json: bool,
) -> None:
    """Show each file's best finding by recipient. A bad file fails the command, but only last."""
    failed = False
    for file in files:
        try:
            _show(file, scheme, score(file), as_json=as_json)
            continue
        except InputError as error:
            cause = error.cause if str(file) in error.cause else f"{file}: {error.cause}"
            mend = error.mend
        except OSError as error:
            if not error.filename:
                raise
            cause, mend = f"Cannot read {file}: {error.strerror}.", "Check its path."
        failed = True
        click.echo(f"Error: {inert(cause)}\n{inert(mend)}", err=True)
        if as_json:
            click.echo(json.dumps({"file": str(file), "p_value": None, "error": cause}))
    if failed:
        raise click.exceptions.Exit(1)


def inert(text: str) -> str:
    """Return the text without the control characters that would command a terminal."""
    return text.translate(_CONTROLS)


_CONTROLS = dict.fromkeys({*range(32), *range(127, 160)} - {ord("\n"), ord("\t")})


def _show(file: Path, scheme: str, found: Mapping[str, Finding], *, as_json: bool) -> None:
    recipient = min(found, key=lambda name: found[name].log_p)
    finding = found[recipient].best_of(len(found))
    # A certificate counts on the threshold of one key, and would promise too much for several.
    details = {n: v for n, v in finding.details.items() if len(found) == 1 or "certified" not in n}
    facts: dict[str, object] = {"scored": finding.scored, **details}
    facts |= {"recipient": recipient} if recipient and finding.detected else {}
    if as_json:
        head = {"file": str(file), "scheme": scheme, "p_value": finding.p_value}
        verdict = {"log10_p": finding.log_p / math.log(10), "detected": finding.detected}
        click.echo(json.dumps(head | verdict | facts | {"note": finding.note}))
    elif finding.detected:
        show_verdict(str(file), "detected", finding.p_value, f"It carries your {scheme} mark.")
        row("evidence", ", ".join(f"{name} {_short(value)}" for name, value in facts.items()))
    else:
        reason = finding.note or f"No {scheme} mark was found. That does not show it had none."
        show_verdict(str(file), "not_detected", finding.p_value, reason)


def _short(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)
