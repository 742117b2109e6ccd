"""Commands that need the `sim` extra. Each reads its input before it loads torch."""

import random
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dye4ai_proxy.cli.options import FILE, asynchronous, json_option
from dye4ai_proxy.cli.recipe import recipe_options
from dye4ai_proxy.errors import InputError

if TYPE_CHECKING:
    from dye4ai_proxy.config import Address
    from dye4ai_simulator.chat import Transcript

EXPERIMENTS = (
    *("sensitivity", "sharing", "dose", "dilution", "recipes", "drowning", "filters", "null"),
    *("table1", "table2", "table3", "table4"),
    *("text-marks", "text-null", "text-attacks", "unigram-kgw", "drw", "ginsew", "image-marks"),
)

_SEED = click.IntRange(0, 2**62)
_FOLDER = click.Path(file_okay=False, path_type=Path)

any_seed = click.option(
    "--seed", type=_SEED, default=lambda: random.randrange(2**31), show_default="random"
)
fixed_seed = click.option("--seed", type=_SEED, default=1, help="For every random choice.")
corpus_option = click.option(
    "--corpus", type=FILE, help="Clean dialogues.  [default: 200 built-in ones]"
)


@click.command()
@click.option("--out", type=FILE, help="Keep the evidence bundle, as this zip file.")
@any_seed
@json_option
@recipe_options
@asynchronous
async def demo(out: Path | None, seed: int, as_json: bool, choices: dict[str, Any]) -> None:
    """Audit a vendor that trains and one that does not, on a real local model."""
    from dye4ai_proxy.cli.display import show_status
    from dye4ai_proxy.home import check_writable

    if out:
        check_writable(out)

    from dye4ai_simulator.demo.story import run_demo

    show_status(await run_demo(choices, seed, out), as_json=as_json)


@click.group()
def sim() -> None:
    """The simulated vendor, and experiments on it."""


@sim.command()
@click.option("--listen", default="127.0.0.1:8790", help="Address and port.")
@click.option(
    "--train-after",
    type=click.IntRange(1),
    default=12,
    help="Fine-tune whenever it falls quiet with this many new conversations.",
)
@click.option("--honest", is_flag=True, help="Keep nothing, and never train.")
@click.option(
    "--misbehave",
    type=click.Choice(["memory", "cache", "retrieval", "spray", "refuse", "route"]),
    help="Behave in a way that could mislead an audit.",
)
@click.option("--replay", type=FILE, help="Dialogues whose answers are given with no model.")
@corpus_option
@any_seed
@recipe_options
@asynchronous
async def serve(
    listen: str,
    train_after: int,
    honest: bool,
    misbehave: str | None,
    replay: Path | None,
    corpus: Path | None,
    seed: int,
    choices: dict[str, Any],
) -> None:
    """Serve a real model that is fine-tuned on the conversations it receives."""
    from dye4ai_proxy.dye.words import wordlist
    from dye4ai_proxy.logs import start_logging

    address = listen_address(listen)
    replayed, pool = _dialogues(replay) if replay else [], _dialogues(corpus)

    from dye4ai_simulator.recipe import Recipe
    from dye4ai_simulator.vendor.service import run_vendor

    start_logging("dye4ai_simulator")
    recipe = Recipe.model_validate({"epochs": 3} | choices)
    threshold = None if honest else train_after
    # The word list is public, and the worst that a vendor could spray.
    await run_vendor(address, recipe, replayed, pool, threshold, seed, misbehave, wordlist())


@sim.command()
@click.argument("file", type=FILE)
@click.option(
    "--conversations", type=click.IntRange(1, 10**6), default=150, help="Sample at most this many."
)
@any_seed
@json_option
@recipe_options
@asynchronous
async def replay(
    file: Path, conversations: int, seed: int, as_json: bool, choices: dict[str, Any]
) -> None:
    """Run the whole loop offline on your own traffic, and advise a dose."""
    captured = _dialogues(file)

    from dataclasses import asdict

    from dye4ai_proxy.cli.display import show_status
    from dye4ai_proxy.cli.printing import show_json
    from dye4ai_simulator.demo.replay import run_replay

    status, advice = await run_replay(captured, conversations, choices, seed)
    if as_json:
        show_json(asdict(status) | {"advice": advice})
    else:
        show_status(status, as_json=False)
        click.echo("\n" + "\n".join(advice.lines()))


@sim.command()
@click.argument("file", type=FILE)
@click.option("--out", type=_FOLDER, required=True, help="The folder for the model.")
@corpus_option
@fixed_seed
@recipe_options
def train(file: Path, out: Path, corpus: Path | None, seed: int, choices: dict[str, Any]) -> None:
    """Fine-tune on a file of dialogues. Under torchrun, every process takes a share."""
    kept, pool = _dialogues(file), _dialogues(corpus)

    from dye4ai_simulator import hardware
    from dye4ai_simulator.recipe import Recipe
    from dye4ai_simulator.training.job import train_into

    with hardware.process_group():
        train_into(out, kept, pool, Recipe.model_validate(choices), seed)


@sim.command()
@click.argument("name", type=click.Choice(EXPERIMENTS))
@click.option("--quick", is_flag=True, help="Fewer trials.")
@click.option("--full", is_flag=True, help="Many trials, and the paper's own sizes. For GPUs.")
@click.option("--out", type=_FOLDER, help="For logs and plots.  [default: your user's cache]")
@click.option("--image", "images", type=FILE, multiple=True, help="A photo for image-marks.")
@corpus_option
@fixed_seed
@json_option
@recipe_options
def experiment(
    name: str,
    quick: bool,
    full: bool,
    out: Path | None,
    images: tuple[Path, ...],
    corpus: Path | None,
    seed: int,
    as_json: bool,
    choices: dict[str, Any],
) -> None:
    """Measure what can be detected. Run again, an interrupted experiment goes on."""
    if quick and full:
        raise InputError("--quick and --full are two sizes.", mend="Give one of them.")
    dialogues = _dialogues(corpus)

    from platformdirs import user_cache_path

    from dye4ai_simulator import hardware
    from dye4ai_simulator.lab.bench import Bench, Size
    from dye4ai_simulator.lab.experiments import run_experiment
    from dye4ai_simulator.narrator import Narrator

    size: Size = "quick" if quick else "full" if full else "usual"
    with hardware.process_group():
        folder, narrator = out or user_cache_path("dye4ai"), Narrator(quiet=not hardware.is_first())
        bench = Bench(dialogues, seed, folder, choices, size, narrator, images)
        findings = run_experiment(name, bench)
        if hardware.is_first():
            click.echo(findings.model_dump_json() if as_json else findings.markdown())


def listen_address(listen: str) -> Address:
    from dye4ai_proxy.config import Address

    try:
        return Address.parse(listen)
    except ValueError as error:
        raise InputError(f"--listen {error}.", mend="Correct it, or leave it out.") from None


def _dialogues(file: Path | None) -> list[Transcript]:
    from dye4ai_simulator.dialogues import built_in, read_dialogues

    return read_dialogues(file) if file else built_in()
