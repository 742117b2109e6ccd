"""The options that choose a simulated vendor's recipe."""

from collections.abc import Callable
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from dye4ai_proxy.cli.options import FILE
from dye4ai_proxy.errors import ConfigError

_FIELDS: dict[str, tuple[Any, str]] = {
    "model": (str, "A chat model on the Hugging Face hub, or a folder."),
    "method": (click.Choice(["full", "lora", "adapter-v2"]), "Which weights learn."),
    "loss-mask": (click.Choice(["all", "assistant", "last"]), "Which turns bear loss."),
    "layout": (click.Choice(["chat", "triplet"]), "The model's template, or the paper's."),
    "epochs": (int, "Passes over the data."),
    "learning-rate": (float, "AdamW's."),
    "batch-size": (int, "Conversations in a step."),
    "dilution": (int, "Clean dialogues to mix in."),
    "clean-epochs": (int, "Later epochs on the clean dialogues alone."),
    "filters": (str, "Data cleaning, in order, such as presidio,quality,minhash."),
}


def require_extra(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ConfigError(
            "This command needs the sim extra, which brings torch and transformers.",
            mend="In the project's folder, run: pip install '.[sim]'",
        )


def recipe_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `choices`: the fields of a recipe that the user set, by file or by flag."""

    @wraps(command)
    def run(recipe: Path | None, **arguments: Any) -> None:
        require_extra("torch", "transformers", "peft", "datatrove", "matplotlib")
        from dye4ai_simulator.recipe import read_choices

        flags = {field: arguments.pop(field) for field in (n.replace("-", "_") for n in _FIELDS)}
        command(choices=read_choices(recipe, flags), **arguments)

    for name, (kind, text) in reversed(_FIELDS.items()):
        click.option(f"--{name}", type=kind, help=text)(run)
    return click.option("--recipe", type=FILE, help="A TOML file of the options below.")(run)
