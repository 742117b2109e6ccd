"""Commands that mark text and detect it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dye4ai_proxy.cli.options import FILE, json_option
from dye4ai_proxy.cli.watermark import shared
from dye4ai_proxy.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Callable

    from dye4ai_proxy.watermark import Finding

SCHEMES = ("unigram", "kgw", "gumbel", "christ", "kuditipudi", "kuditipudi-its")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

scheme_option = click.option("--scheme", type=click.Choice(SCHEMES), required=True)


def writing_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--out", type=FILE, help="[default: standard output]"),
        click.option("--seed", type=click.IntRange(0), help="[default: random]"),
        click.option("--top-p", default=0.95, help="Sample from this much of the probability."),
        click.option("--temperature", default=1.0, help="Higher gives a mark more room."),
        shared.strength_option,
        shared.recipient_option,
        click.option("--model", default=MODEL, help="On the Hugging Face hub, or a folder."),
        scheme_option,
    ):
        command = option(command)
    return command


@click.command()
@click.argument("prompt")
@click.option("--max-tokens", type=click.IntRange(1), default=300, help="The longest answer.")
@writing_options
def generate(prompt: str, max_tokens: int, **options: Any) -> None:
    """Write marked text: a chat model's answer to PROMPT, or another model's continuation."""
    if not (prompt := prompt.encode(errors="replace").decode().strip()):
        raise InputError("The prompt is empty.", mend="Give some text.")
    _write(lambda writer, mark, how: writer.generate([prompt], mark, max_tokens, how), **options)


@click.command()
@click.argument("file", type=FILE)
@writing_options
def rewrite(file: Path, **options: Any) -> None:
    """Have a chat model say a text in other, marked words. Read the result before you use it."""
    if not (text := shared.text_of(file)):
        raise InputError(f"{file} is empty.", mend="Give a file with some text.")
    _write(lambda writer, mark, how: writer.rewrite([text], mark, how), **options)


@click.command()
@shared.files_argument
@scheme_option
@click.option("--tokenizer", required=True, help="The writing model's: a hub name or a folder.")
@shared.recipients_option
@json_option
def detect(
    files: tuple[Path, ...], scheme: str, tokenizer: str, recipients: tuple[str, ...], as_json: bool
) -> None:
    """Test text files for this home's mark."""
    keys = shared.keys_of(recipients)
    from dye4ai_proxy.watermark import text

    reader = text.Tokenizer.load(tokenizer)
    marks = {name: text.SCHEMES[scheme](key) for name, key in keys.items()}

    def score(file: Path) -> dict[str, Finding]:
        tokens = reader.encode(shared.text_of(file))
        return {name: mark.detect(tokens) for name, mark in marks.items()}

    shared.score_each(files, scheme, score, as_json=as_json)


def _write(
    task: Callable[..., list[str]],
    scheme: str,
    model: str,
    recipient: str,
    strength: float | None,
    out: Path | None,
    **sampling: Any,
) -> None:
    key = shared.key_of(recipient)
    from dye4ai_proxy.home import check_writable, write_file
    from dye4ai_proxy.watermark import text

    if out:
        check_writable(out)
    if strength is not None and scheme not in ("unigram", "kgw"):
        raise InputError(f"{scheme} has no --strength.", mend="Raise --temperature instead.")
    mark = text.SCHEMES[scheme](key, **{} if strength is None else {"delta": strength})

    from dye4ai_proxy.watermark.text.processors import Sampling
    from dye4ai_proxy.watermark.text.writer import Writer

    how, writer = Sampling(**sampling), Writer.load(model)
    written = shared.inert(task(writer, mark, how)[0])
    if out:
        write_file(out, f"{written}\n".encode(), public=True)
    else:
        click.echo(written)
    if (found := mark.detect(writer.reader.encode(written))).detected:
        click.echo(f"The text is marked (p = {found.p_value:.2g}).", err=True)
    else:
        click.echo(
            f"Warning: the mark is too weak to be detected (p = {found.p_value:.2g}). "
            "It needs a longer text, or a higher --temperature or --strength.",
            err=True,
        )
