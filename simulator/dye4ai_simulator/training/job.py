"""`dye4ai sim train`: fine-tunes on a file of dialogues, and leaves a model in a folder."""

import hashlib
import random
from collections.abc import Sequence
from pathlib import Path

import torch

from dye4ai_proxy.errors import InputError
from dye4ai_simulator import cleaning, hardware
from dye4ai_simulator.chat import Transcript
from dye4ai_simulator.model import ChatModel
from dye4ai_simulator.narrator import Narrator
from dye4ai_simulator.recipe import Recipe
from dye4ai_simulator.training.checkpoints import resumable
from dye4ai_simulator.training.loop import Training


def prepare(
    model: ChatModel,
    kept: Sequence[Transcript],
    pool: Sequence[Transcript],
    recipe: Recipe,
    seed: int,
) -> Training:
    """Dilute what a vendor kept with dialogues from `pool`, and clean the mixture."""
    mixed = [*kept, *random.Random(seed).sample(pool, recipe.dilution)]
    left = cleaning.clean(mixed, recipe.filters, model)
    own = [turns for place, turns in left.items() if place < len(kept)]
    return Training(model, own, list(left.values())[len(own) :], recipe, seed)


def check(recipe: Recipe, pool: Sequence[Transcript]) -> None:
    """Refuse, before any long work, a recipe that cannot be followed here."""
    if recipe.dilution > len(pool):
        raise InputError(
            f"The recipe needs {recipe.dilution:,} clean dialogues, and there are {len(pool):,}.",
            mend="Give --corpus a larger file, or lower --dilution.",
        )
    if recipe.clean_epochs and not recipe.dilution:
        raise InputError("--clean-epochs has no dialogues to train on.", mend="Add --dilution.")
    cleaning.require(recipe.filters)
    ChatModel.check(recipe)


def train_into(
    folder: Path, kept: Sequence[Transcript], pool: Sequence[Transcript], recipe: Recipe, seed: int
) -> None:
    if (folder / "tokenizer_config.json").exists():
        raise InputError(f"{folder} already holds a model.", mend="Give --out another folder.")
    check(recipe, pool)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    torch.manual_seed(seed)
    model = ChatModel.load(recipe)
    training = prepare(model, kept, pool, recipe, seed)
    job = hashlib.sha256(repr((kept, pool, recipe, seed)).encode()).hexdigest()[:20]
    narrator = Narrator(quiet=not hardware.is_first())
    with narrator.progress("steps") as advance:
        for epoch in resumable(training, folder / f"{job}.pt", advance):
            narrator.note(f"Epoch {epoch} is done.")
            if training.finished and hardware.is_first():
                model.save(folder, recipe)
                narrator.note(f"The model is in {folder}.")
