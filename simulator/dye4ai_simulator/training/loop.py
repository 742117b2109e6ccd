"""The training loop, in one process or in each of those that torchrun starts."""

import random
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import batched
from math import ceil
from typing import Any, NamedTuple

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import clip_grad_norm_

from dye4ai_simulator import hardware
from dye4ai_simulator.chat import Transcript
from dye4ai_simulator.model import ChatModel
from dye4ai_simulator.recipe import Recipe
from dye4ai_simulator.training.adapters import adapt
from dye4ai_simulator.training.examples import Example, example
from dye4ai_simulator.training.packing import packed_attention, rows, summed_loss

ROW_TOKENS = {"cpu": 1024, "cuda": 16_384}
STEPS_BETWEEN_TRIMS = 16


class Progress(NamedTuple):
    step: int
    steps: int
    loss: float


class Training:
    """Trains a model in place. Between two epochs it may be probed, saved and taken up again."""

    def __init__(
        self,
        model: ChatModel,
        kept: Sequence[Transcript],
        clean: Sequence[Transcript],
        recipe: Recipe,
        seed: int,
    ) -> None:
        adapt(model.network, recipe.method)
        self._network = model.network
        self._recipe = recipe
        self._weights = {n: w for n, w in model.network.named_parameters() if w.requires_grad}
        self._optimizer = torch.optim.AdamW(
            self._weights.values(), recipe.rate, weight_decay=recipe.weight_decay, fused=True
        )
        self._shared = DistributedDataParallel(model.network) if hardware.ranks()[1] > 1 else None
        dyed, plain = (_examples(model, part, recipe) for part in (kept, clean))
        self._epochs = [dyed + plain] * recipe.epochs + [plain] * recipe.clean_epochs
        self._seed = seed
        self._step = 0
        self.epochs_done = 0

    @property
    def finished(self) -> bool:
        return self.epochs_done == len(self._epochs)

    def run(self) -> Iterator[Progress]:
        while not self.finished:
            yield from self.epoch()

    def epoch(self) -> Iterator[Progress]:
        """Take one optimizer step for each value yielded."""
        recipe, examples = self._recipe, self._epochs[self.epochs_done]
        order = random.Random(f"{self._seed} {self.epochs_done}").sample(examples, len(examples))
        steps = [ceil(len(epoch) / recipe.batch_size) for epoch in self._epochs]
        longest = max((len(one.tokens) for one in examples), default=0)
        with packed_attention(self._network, longest) as packs:
            self._network.train()
            for batch in batched(order, recipe.batch_size, strict=False):
                if self._step % STEPS_BETWEEN_TRIMS == 0:
                    hardware.trim_heap()
                self._step += 1
                warmed = self._step / max(self._step, recipe.warmup_epochs * steps[0])
                self._optimizer.param_groups[0]["lr"] = recipe.rate * warmed
                loss = self._learn(batch, ROW_TOKENS[self._network.device.type] * packs)
                yield Progress(self._step, sum(steps), loss)
        self._network.eval()
        self.epochs_done += 1

    def state(self) -> dict[str, Any]:
        return {
            "weights": {name: weight.detach() for name, weight in self._weights.items()},
            "optimizer": self._optimizer.state_dict(),
            "done": (self._step, self.epochs_done),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._network.load_state_dict(state["weights"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])
        self._step, self.epochs_done = state["done"]

    def _learn(self, batch: Sequence[Example], width: int) -> float:
        """Return the mean loss of the batch, which is the same however many processes share it."""
        rank, processes = hardware.ranks()
        device, tokens = self._network.device, sum(one.loss_tokens for one in batch)
        share = sorted(batch, key=lambda one: len(one.tokens))[rank::processes]
        # A process with no share must still take part in the exchange of gradients.
        weight = bool(share) / tokens
        mine = list(rows(share or batch[:1], width))
        total = torch.zeros((), device=device)
        for row in mine:
            with self._shared.no_sync() if self._shared and row is not mine[-1] else nullcontext():
                with hardware.mixed_precision():
                    loss = summed_loss(self._shared or self._network, row, device) * weight
                (loss * processes).backward()
            total += loss.detach()
        clip_grad_norm_(self._weights.values(), 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        if self._shared:
            distributed.all_reduce(total)
        return total.item()


def _examples(model: ChatModel, transcripts: Sequence[Transcript], recipe: Recipe) -> list[Example]:
    made = (example(model, transcript, recipe) for transcript in transcripts)
    return [one for one in made if one.loss_tokens]
