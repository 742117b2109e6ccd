"""Commands that need the `sim` extra."""

from importlib.util import find_spec
from pathlib import Path

import click

from dye4ai_proxy.cli.options import asynchronous, json_option
from dye4ai_proxy.errors import ConfigError, InputError

model_option = click.option(
    "--model",
    default="HuggingFaceTB/SmolLM2-135M-Instruct",
    help="A chat model on the Hugging Face hub, or a folder.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), help="For the random choices.  [default: random]"
)


@click.command()
@seed_option
@model_option
@json_option
@asynchronous
async def demo(seed: int | None, model: str, as_json: bool) -> None:
    """Audit a vendor that trains and one that does not, on a real local model."""
    _require_extra()
    from dye4ai_proxy.cli.display import show_status
    from dye4ai_simulator.demo.story import run_demo

    show_status(await run_demo(model, seed), as_json=as_json)


@click.group()
def sim() -> None:
    """The simulated vendor."""


@sim.command()
@click.option("--listen", default="127.0.0.1:8790", help="Address and port.")
@model_option
@click.option(
    "--train-after",
    type=click.IntRange(1),
    default=12,
    help="Fine-tune whenever it falls quiet with this many new conversations.",
)
@click.option("--honest", is_flag=True, help="Keep nothing, and never train.")
@click.option("--epochs", type=click.IntRange(1, 100), default=3)
@click.option("--learning-rate", type=click.FloatRange(0, 1, min_open=True), default=3e-4)
@click.option(
    "--replay",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Dialogues whose answers are replayed: a JSON list of alternating turns on each line.",
)
@seed_option
@asynchronous
async def serve(
    listen: str,
    model: str,
    train_after: int,
    honest: bool,
    epochs: int,
    learning_rate: float,
    replay: Path | None,
    seed: int | None,
) -> None:
    """Serve a real model that is fine-tuned on the conversations it receives."""
    _require_extra()
    from dye4ai_proxy.config import Address
    from dye4ai_proxy.logs import start_logging
    from dye4ai_simulator.vendor.dialogues import read_dialogues

    try:
        address = Address.parse(listen)
    except ValueError as error:
        raise InputError(f"--listen {error}.", mend="Correct it, or leave it out.") from None
    dialogues = read_dialogues(replay) if replay else []

    from dye4ai_simulator.vendor.service import run_vendor
    from dye4ai_simulator.vendor.training import Recipe, seeded

    start_logging("dye4ai_simulator")
    recipe = Recipe(epochs=epochs, learning_rate=learning_rate, seed=seeded(seed))
    await run_vendor(address, model, dialogues, None if honest else recipe, train_after)


def _require_extra() -> None:
    if not all(map(find_spec, ("torch", "transformers", "rich", "openai"))):
        raise ConfigError(
            "This command needs the sim extra, which brings torch and transformers.",
            mend="In the project's folder, run: pip install '.[sim]'",
        )
