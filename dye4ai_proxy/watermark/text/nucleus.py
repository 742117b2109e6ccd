"""A model's choices for one token, and ways to pick among them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dye4ai_proxy.watermark.keyed import Floats, Integers


@dataclass(frozen=True)
class Nucleus:
    """The tokens that may come next, and their probabilities."""

    tokens: Integers
    chances: Floats

    @classmethod
    def of(cls, chances: NDArray[np.float32], top_p: float) -> Nucleus:
        """Keep the likeliest tokens that hold `top_p` of the probability."""
        rising = np.sort(chances)
        dropped = np.searchsorted(np.cumsum(rising), np.float32(1 - top_p), side="right")
        tokens = np.flatnonzero(chances >= rising[min(int(dropped), len(rising) - 1)])
        kept = chances[tokens].astype(np.float64)
        return cls(tokens, kept / kept.sum())

    def at(self, quantile: float) -> int:
        total = np.cumsum(self.chances)
        return int(self.tokens[np.searchsorted(total, quantile * total[-1])])

    def race(self, numbers: Floats) -> int:
        """Return each token with its own probability, if `numbers` are uniform."""
        return int(self.tokens[np.argmax(np.log(numbers) / self.chances)])

    def only(self, index: ArrayLike) -> Nucleus:
        return Nucleus(self.tokens[np.asarray(index)], self.chances[np.asarray(index)])
