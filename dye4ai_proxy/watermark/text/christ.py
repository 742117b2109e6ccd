"""Christ, Gunn and Zamir: a random opening seeds the chance of every later bit."""

import numpy as np
from numpy.typing import ArrayLike

from dye4ai_proxy.watermark.finding import Finding
from dye4ai_proxy.watermark.keyed import Floats, Integers, Key
from dye4ai_proxy.watermark.tails import Gamma, log_tail
from dye4ai_proxy.watermark.text.nucleus import Nucleus
from dye4ai_proxy.watermark.text.tokens import MIN_SCORED

BITS = 16
"""The low bits of an id that carry the mark. A fixed number spares the detector the vocabulary."""
SEED_ENTROPY = 20
LEAD = 4
"""Tokens before the seed. A text cut from its prompt often begins with other tokens."""
MAX_SEED_TOKENS = 32
MAX_SCORED_TOKENS = 512


class Christ:
    def __init__(self, key: Key) -> None:
        self._key = key.child("christ")

    def narrow(self, nucleus: Nucleus, seed: list[int], place: int) -> Nucleus:
        """Choose the marked bits of the token `place` after the seed. Return those that fit."""
        for bit, number in enumerate(self._numbers(seed, np.array([place]))[0]):
            ones = nucleus.tokens >> bit & 1 == 1
            is_one = number * nucleus.chances.sum() <= nucleus.chances[ones].sum()
            nucleus = nucleus.only(ones == is_one)
            if len(nucleus.tokens) == 1:
                break
        return nucleus

    def detect(self, tokens: ArrayLike) -> Finding:
        ids = np.asarray(tokens, np.int64)
        if len(ids) <= MIN_SCORED:
            return Finding.too_little(len(ids), MIN_SCORED + 1, "tokens")
        tried = [
            self._score(ids[start:end].tolist(), ids[end : end + MAX_SCORED_TOKENS])
            for start in range(2 * LEAD)
            for end in range(start + 1, min(start + MAX_SEED_TOKENS, len(ids) - MIN_SCORED) + 1)
        ]
        return min(tried, key=lambda one: one.log_p).best_of(len(tried))

    def _score(self, seed: list[int], rest: Integers) -> Finding:
        numbers = self._numbers(seed, np.arange(len(rest)))
        ones = rest[:, None] >> np.arange(BITS) & 1
        score = float(-np.log(np.where(ones, numbers, 1 - numbers)).sum())
        return Finding(log_tail(Gamma(numbers.size), score), numbers.size, {"score": score})

    def _numbers(self, seed: list[int], places: Integers) -> Floats:
        return self._key.child(*seed).uniform(places[:, None], np.arange(BITS))
