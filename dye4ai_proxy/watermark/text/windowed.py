"""Unigram, KGW and Gumbel: the key gives each token a number, from the few tokens before it."""

import math
from bisect import bisect_left
from dataclasses import replace
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.finding import ALPHA, Finding
from dye4ai_proxy.watermark.keyed import MAX_FIELDS, Floats, Key
from dye4ai_proxy.watermark.tails import Binomial, Gamma, log_tail
from dye4ai_proxy.watermark.text.tokens import MIN_SCORED

Z_THRESHOLD = 6
"""Where Unigram's authors call a text marked."""


class _Windowed:
    def __init__(self, key: Key, window: int) -> None:
        if not 0 <= window < MAX_FIELDS:
            raise InputError(f"A window of {window} tokens is out of range.", mend="Give 0 to 4.")
        self._key, self.window = key.child(window), window

    def numbers(self, tokens: ArrayLike, *context: ArrayLike) -> Floats:
        """Return the number of each token after the `window` tokens of its context."""
        return self._key.uniform(tokens, *context)

    def detect(self, tokens: ArrayLike) -> Finding:
        ids, numbers = np.asarray(tokens, np.int64), np.empty(0)
        if (count := len(ids) - self.window) > 0:
            *context, last = (ids[n : n + count] for n in range(self.window + 1))
            # A repeat has the same number again. Counted twice, it would accuse human text.
            numbers = np.unique(self.numbers(last, *context))
        if len(numbers) < MIN_SCORED:
            return Finding.too_little(len(numbers), MIN_SCORED, "distinct tokens")
        return self._judge(numbers)

    def _judge(self, numbers: Floats) -> Finding:
        raise NotImplementedError


class GreenList(_Windowed):
    """A share `gamma` of tokens is green, and their logits gain `delta`."""

    def __init__(self, key: Key, gamma: float, delta: float, window: int) -> None:
        if not (0 < gamma < 1 and 0 < delta < math.inf):
            raise InputError(
                "The green share or its strength is out of range.",
                mend="Keep gamma between 0 and 1, and the strength above 0.",
            )
        super().__init__(key, window)
        self.gamma, self.delta = gamma, delta

    @override
    def _judge(self, numbers: Floats) -> Finding:
        n, green = len(numbers), int(np.count_nonzero(numbers < self.gamma))
        z = (green - self.gamma * n) / math.sqrt(n * self.gamma * (1 - self.gamma))
        return Finding(log_tail(Binomial(n, self.gamma), green), n, {"green": green, "z": z})


class KGW(GreenList):
    def __init__(self, key: Key, gamma: float = 0.25, delta: float = 2, window: int = 1) -> None:
        super().__init__(key.child("kgw"), gamma, delta, window)


class Unigram(GreenList):
    def __init__(self, key: Key, gamma: float = 0.5, delta: float = 2) -> None:
        super().__init__(key.child("unigram"), gamma, delta, window=0)

    def z_fall(self, n: int, edits: int) -> float:
        """Return the most that z can fall when a text of `n` distinct tokens is edited.

        The published bound lacks the last division, and a single substitution breaks it.
        """
        if edits >= n:
            return math.inf
        half = self.gamma / 2
        published = edits * max((1 + half) / math.sqrt(n), (1 - half) / math.sqrt(n - edits))
        return published / math.sqrt(self.gamma * (1 - self.gamma))

    @override
    def _judge(self, numbers: Floats) -> Finding:
        if not (found := super()._judge(numbers)).detected:
            return found
        n, green, z = found.scored, found.details["green"], found.details["z"]
        null, edits = Binomial(n, self.gamma), range(1, n)
        # At worst an edit takes one green token away and brings one new red token.
        exact = bisect_left(edits, True, key=lambda e: log_tail(null, green - e) > math.log(ALPHA))
        by_z = bisect_left(edits, True, key=lambda e: z - self.z_fall(n, e) <= Z_THRESHOLD)
        exact = min(exact, n - MIN_SCORED)
        certified = {"certified_edits": exact, "certified_edits_by_z": by_z}
        return replace(found, details={**found.details, **certified})


class Gumbel(_Windowed):
    """The numbers stand in for the sampler's own chance, so no probability changes."""

    def __init__(self, key: Key, window: int = 4) -> None:
        super().__init__(key.child("gumbel"), window)

    @override
    def _judge(self, numbers: Floats) -> Finding:
        score = float(-np.log1p(-numbers).sum())
        return Finding(log_tail(Gamma(len(numbers)), score), len(numbers), {"score": score})
