"""Commands that mark a model's answers, and test a suspect for the mark."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dye4ai_proxy.cli.options import FILE, asynchronous, json_option
from dye4ai_proxy.cli.sim import listen_address
from dye4ai_proxy.cli.watermark import shared
from dye4ai_proxy.errors import InputError

if TYPE_CHECKING:
    from dye4ai_proxy.watermark import Finding
    from dye4ai_proxy.watermark.distillation.wrapped import Wrapped


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--outputs-only", is_flag=True, help="Leave the probabilities out."),
        click.option("--max-tokens", type=click.IntRange(1), default=200, help="For ginsew."),
        click.option("--target", help="The class that drw marks.  [default: the first]"),
        click.option(
            "--position",
            type=click.IntRange(0),
            help="Which input token is hashed, from 0.  [default: 1 for drw, 5 for ginsew]",
        ),
        click.option("--model", required=True, help="Your own: a hub name or a folder."),
        click.option("--scheme", type=click.Choice(["drw", "ginsew"]), required=True),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("file", type=FILE)
@model_options
@shared.recipient_option
@shared.strength_option
def wrap(file: Path, recipient: str, **options: Any) -> None:
    """Answer each line of FILE with your model, under a mark. Prints a JSON line for each."""
    key, inputs = shared.key_of(recipient), _inputs(file)
    import msgspec

    for answer in _load(**options).answer(inputs, key):
        click.echo(json.dumps(msgspec.to_builtins(answer)))


@click.command()
@click.option("--listen", default="127.0.0.1:8791", help="Address and port.")
@model_options
@shared.recipient_option
@shared.strength_option
@asynchronous
async def serve(listen: str, recipient: str, **options: Any) -> None:
    """Serve your model under a mark, at POST /v1/answers."""
    key = shared.key_of(recipient)
    from dye4ai_proxy.listening import check_free, serve_app, until_signalled
    from dye4ai_proxy.watermark.distillation.server import model_app

    check_free(address := listen_address(listen), "--listen")
    wrapped = _load(**options)
    app = model_app(lambda inputs: wrapped.answer(inputs, key))
    async with serve_app(app, address, "--listen") as bound:
        click.echo(f"Serving marked answers at http://{bound}/v1/answers", err=True)
        await until_signalled()


@click.command()
@click.argument("file", type=FILE)
@click.option("--suspect", help="A model to ask here. FILE then holds one input on each line.")
@model_options
@shared.recipients_option
@json_option
def test(
    file: Path, suspect: str | None, recipients: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Test whether the answers in FILE come from a model distilled from yours."""
    keys = shared.keys_of(recipients)
    from dye4ai_proxy.watermark.distillation.answers import parse_answers

    def score(file: Path) -> dict[str, Finding]:
        if suspect:
            inputs = _inputs(file)
            theirs: dict[str, Any] = options | {"model": suspect, "target": None}
            answers = _load(**theirs).answer(inputs, None)
        else:
            answers = parse_answers(shared.text_of(file), file)
        return _load(**options).test(answers, keys)

    shared.score_each([file], options["scheme"], score, as_json=as_json)


def _inputs(file: Path) -> Sequence[str]:
    from dye4ai_proxy.watermark.distillation.answers import lines_of

    if not (lines := lines_of(shared.text_of(file), file)):
        raise InputError(f"{file} is empty.", mend="Write one input on each line.")
    return [line for _, line in lines]


def _load(scheme: str, model: str, target: str | None, max_tokens: int, **rest: Any) -> Wrapped:
    if target and scheme != "drw":
        raise InputError("--target is for drw alone.", mend="Leave it out.")
    from dye4ai_proxy.watermark.distillation.wrapped import Wrapped

    given = {name: value for name, value in rest.items() if value is not None}
    if scheme == "drw":
        return Wrapped.drw(model, target, **given)
    return Wrapped.ginsew(model, max_tokens, **given)
