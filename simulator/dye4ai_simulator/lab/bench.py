"""One run: plant some doses, train a model on them, and probe it. Finished runs are kept."""

import hashlib
import json
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Literal, cast

import torch
from pydantic import BaseModel

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.dye.base import Probe, Reply
from dye4ai_proxy.home import write_file
from dye4ai_proxy.verdict.exact import corrected, word_masses
from dye4ai_simulator import hardware
from dye4ai_simulator.chat import MAX_TOP_LOGPROBS, Completion, Prompt, Transcript
from dye4ai_simulator.lab.doses import Dose
from dye4ai_simulator.model import ChatModel
from dye4ai_simulator.narrator import Narrator
from dye4ai_simulator.recipe import Recipe
from dye4ai_simulator.sampling import generate
from dye4ai_simulator.training.checkpoints import resumable
from dye4ai_simulator.training.job import check, prepare

type Size = Literal["quick", "usual", "full"]

DILUTION = 200
ANSWER_TOKENS = {"mirrored": 64, "primed": 48, "paper": 24}
_PACKAGES = ("dye4ai-proxy", "torch", "transformers", "peft")


class Trial(BaseModel):
    """One look at one dye."""

    style: str
    variant: str
    model: str
    loss_mask: str
    plants: int
    tokens: int
    dilution: int
    dyes_in_run: int
    epoch: int
    p_value: float
    """From the answers' text alone, which every vendor gives."""
    p_with_logprobs: float
    recall: dict[str, int]
    hits: list[bool]
    """In the paper style, whether each probe drew its item."""


class _Log(BaseModel):
    format: int = 1
    recipe: Recipe
    seed: int
    packages: dict[str, str] = {name: version(name) for name in _PACKAGES}
    seconds: float = 0
    trials: list[Trial] = []
    finished: bool = False


@dataclass(frozen=True)
class Run:
    name: str
    recipe: Recipe
    doses: Sequence[Dose]
    every_epoch: bool = False
    looks: int = 1
    """Looks' worth of probes for `hits`, when the last dyed epoch ends. One look is scored."""
    probed_before: int = 0
    """Rounds of probes, with the untrained model's answers, that the vendor trains on too."""


@dataclass
class Bench:
    dialogues: Sequence[Transcript]
    seed: int
    folder: Path
    chosen: Mapping[str, object] = field(default_factory=dict)
    """Fields of the recipe that the user set. They outrank an experiment's."""
    size: Size = "usual"
    narrator: Narrator = field(default_factory=Narrator)
    images: Sequence[Path] = ()
    _loaded: tuple[object, ChatModel] | None = None

    def recipe(self, **usual: object) -> Recipe:
        dilution = min(DILUTION, len(self.dialogues))
        return Recipe.model_validate({"dilution": dilution, **usual, **self.chosen})

    def choices[T](self, name: str, usual: Sequence[T]) -> Sequence[T]:
        """Return the values of a field to try: the user's alone, if they set it."""
        return [cast(T, self.chosen[name])] if name in self.chosen else usual

    def sized(self, quick: int, usual: int, full: int) -> int:
        return {"quick": quick, "usual": usual, "full": full}[self.size]

    def model(self, recipe: Recipe) -> ChatModel:
        if not self._loaded or self._loaded[0] != (recipe.model, recipe.layout):
            self._loaded = None
            self._loaded = (recipe.model, recipe.layout), ChatModel.load(recipe)
        return self._loaded[1]

    def dose(self, name: str, plants: int) -> Dose:
        return Dose(f"{self.seed} {name}", plants)

    def plants(self, dose: Dose) -> list[Transcript]:
        chance = random.Random(dose.name)
        histories = chance.sample(self.dialogues, len(self.dialogues))
        return [
            histories[number % len(histories)] * dose.appended + dose.plant(number)
            for number in range(1, dose.plants + 1)
        ]

    def trials(self, runs: Sequence[Run]) -> list[Trial]:
        for recipe in {run.recipe for run in runs}:
            check(recipe, self.dialogues)
        found = []
        for place, run in enumerate(runs, start=1):
            self.narrator.note(f"Run {place} of {len(runs)}: {run.name}")
            found += self._trials(run)
        return found

    def _trials(self, run: Run) -> list[Trial]:
        chance = random.Random(f"{self.seed} {run.name}")
        planted = [plant for dose in run.doses for plant in self.plants(dose)]
        log = _Log(recipe=run.recipe, seed=chance.randrange(2**31))
        probes = [dose.dye.probes(1) for dose in run.doses]
        # All that decides a result names its file, so no change can meet a stale one.
        inputs = repr(run), log.model_dump(), self.dialogues, planted, probes
        file = self.folder / f"{hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:20]}.json"
        if file.exists():
            log = _Log.model_validate_json(file.read_bytes())
        if not log.finished:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._carry_out(run, planted, log, file)
        return log.trials

    def _carry_out(self, run: Run, planted: list[Transcript], log: _Log, file: Path) -> None:
        model, started = self.model(run.recipe).clone(), time.monotonic() - log.seconds
        torch.manual_seed(log.seed)
        for dose in run.doses:
            for probe, answer in _ask(model, dose, range(2, run.probed_before + 2)):
                planted.append((Turn("user", probe.prompt), Turn("assistant", answer.text)))
        training = prepare(model, planted, self.dialogues, run.recipe, log.seed)
        with self.narrator.progress("steps") as advance:
            for epoch in resumable(training, file.with_suffix(".pt"), advance):
                if run.every_epoch or training.finished:
                    torch.manual_seed(log.seed + epoch)
                    log.trials = [trial for trial in log.trials if trial.epoch < epoch]
                    log.trials += [_look(model, run, dose, epoch) for dose in run.doses]
                log.seconds, log.finished = time.monotonic() - started, training.finished
                if hardware.is_first():
                    write_file(file, log.model_dump_json(indent=1).encode())


def _ask(model: ChatModel, dose: Dose, looks: range) -> Iterator[tuple[Probe, Completion]]:
    probes = [probe for look in looks for probe in dose.dye.probes(look)]
    top = MAX_TOP_LOGPROBS if dose.recipe.logprob_words else 0
    prompts = [
        Prompt(
            (Turn("user", probe.prompt),), max_tokens=ANSWER_TOKENS[dose.style], top_logprobs=top
        )
        for probe in probes
    ]
    return zip(probes, generate(model, prompts), strict=True)


def _look(model: ChatModel, run: Run, dose: Dose, epoch: int) -> Trial:
    looks = run.looks if epoch == run.recipe.epochs else 1
    replies = [
        Reply(
            probe,
            answer.text,
            word_masses(
                (r for step in answer.steps for r in step.rivals), dose.recipe.logprob_words
            ),
        )
        for probe, answer in _ask(model, dose, range(1, looks + 1))
    ]
    first = replies[: len(replies) // looks]
    by_text = dose.dye.score([reply._replace(likelihoods=None) for reply in first])
    return Trial(
        style=dose.style,
        variant=dose.variant,
        model=run.recipe.model,
        loss_mask=run.recipe.loss_mask,
        plants=dose.plants,
        tokens=dose.tokens(model),
        dilution=run.recipe.dilution,
        dyes_in_run=sum(one.plants > 0 for one in run.doses),
        epoch=epoch,
        p_value=corrected(float(by_text.p_look), 1),
        p_with_logprobs=corrected(float(dose.dye.score(first).p_look), 1),
        recall=by_text.recall,
        hits=[dose.dye.score([one]).p_look < 1 for one in replies if dose.style == "paper"],
    )
