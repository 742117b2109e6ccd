"""The text schemes as logits processors for `transformers`. Each row of a batch is its own text."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, override

import numpy as np
import torch
from transformers import LogitsProcessor

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.text import Scheme, christ, kuditipudi
from dye4ai_proxy.watermark.text.nucleus import Nucleus
from dye4ai_proxy.watermark.text.windowed import GreenList, Gumbel

type Chooser = Callable[[Nucleus], int]
"""Picks the tokens of one text, one after another."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0
    top_p: float = 0.95
    seed: int | None = None

    def __post_init__(self) -> None:
        if not (0 < self.temperature < math.inf and 0 < self.top_p <= 1):
            raise InputError(
                "The temperature or top-p is out of range.",
                mend="Keep the temperature above 0, and top-p above 0 and at most 1.",
            )


def processor(scheme: Scheme, sampling: Sampling | None = None) -> LogitsProcessor:
    """Return what to put last in `generate(logits_processor=[...])`.

    Unigram and KGW only shift logits. The others pick the token themselves, by `sampling`, as
    `generate` applies its own temperature and top-p too late for them.
    """
    if isinstance(scheme, GreenList):
        return GreenBias(scheme)
    return Sampler(scheme, sampling or Sampling())


class GreenBias(LogitsProcessor):
    def __init__(self, scheme: GreenList) -> None:
        self._scheme = scheme
        self._fixed = torch.empty(0)

    @override
    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        scheme = self._scheme
        if (start := input_ids.shape[1] - scheme.window) < 0:
            return scores
        if scheme.window:
            contexts = input_ids[:, start:].tolist()
            green = torch.stack([self._green(context, scores) for context in contexts])
            return scores.add(green.to(scores.device), alpha=scheme.delta)
        if self._fixed.shape != scores.shape[1:] or self._fixed.device != scores.device:
            self._fixed = self._green([], scores).to(scores.device)
        return scores.add(self._fixed, alpha=scheme.delta)

    def _green(self, context: list[int], scores: torch.Tensor) -> torch.Tensor:
        """A row at a time, as the blocks of a whole batch would overflow the CPU's cache."""
        numbers = self._scheme.numbers(np.arange(scores.shape[1]), *context)
        return torch.from_numpy((numbers < self._scheme.gamma).view(np.uint8))


class Sampler(LogitsProcessor):
    """Leaves one token possible in each row. With no scheme, it samples plainly."""

    def __init__(
        self, scheme: Gumbel | christ.Christ | kuditipudi.Kuditipudi | None, sampling: Sampling
    ) -> None:
        self._scheme, self._sampling = scheme, sampling
        self._chance = np.random.default_rng(sampling.seed)
        self._choosers: list[Chooser] = []
        self._before = torch.empty(0)

    @override
    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        ids = input_ids.cpu()
        if not torch.equal(ids[:, :-1], self._before):
            self._choosers = [self._begin() for _ in ids]
        self._before = ids
        chances = (scores.float() / self._sampling.temperature).softmax(-1).cpu().numpy()
        chosen = [
            [choose(Nucleus.of(row, self._sampling.top_p))]
            for choose, row in zip(self._choosers, chances, strict=True)
        ]
        index = torch.tensor(chosen, device=scores.device)
        return torch.full_like(scores, -math.inf).scatter_(1, index, 0.0)

    def _begin(self) -> Chooser:
        match self._scheme:
            case Gumbel() as scheme:
                return _gumbel(scheme, self._chance)
            case christ.Christ() as scheme:
                return _christ(scheme, self._chance)
            case kuditipudi.Kuditipudi() as ring:
                rows = count(int(self._chance.integers(kuditipudi.ROWS)))
                return lambda nucleus: ring.choose(nucleus, next(rows))
            case None:
                return lambda nucleus: nucleus.at(self._chance.random())


def _gumbel(scheme: Gumbel, chance: np.random.Generator) -> Chooser:
    written: list[int] = []
    seen: set[tuple[int, ...]] = set()

    def choose(nucleus: Nucleus) -> int:
        context = tuple(written[max(len(written) - scheme.window, 0) :])
        # Under the same numbers, a context that recurs would repeat what followed it, for ever.
        if len(context) < scheme.window or context in seen:
            written.append(nucleus.at(chance.random()))
        else:
            seen.add(context)
            written.append(nucleus.race(scheme.numbers(nucleus.tokens, *context)))
        return written[-1]

    return choose


def _christ(scheme: christ.Christ, chance: np.random.Generator) -> Chooser:
    places, entropy = count(-christ.LEAD), 0.0
    seed: list[int] = []

    def choose(nucleus: Nucleus) -> int:
        nonlocal entropy
        place = next(places)
        if entropy >= christ.SEED_ENTROPY or len(seed) == christ.MAX_SEED_TOKENS:
            return scheme.narrow(nucleus, seed, place - len(seed)).at(chance.random())
        token = nucleus.at(chance.random())
        if place >= 0:
            seed.append(token)
            entropy -= math.log2(nucleus.chances[nucleus.tokens == token][0])
        return token

    return choose
