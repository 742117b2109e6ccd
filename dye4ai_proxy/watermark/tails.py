"""The tail routine of every scheme. It works in logarithms, as far tails underflow a float."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from dye4ai_proxy.watermark.keyed import Floats


@dataclass(frozen=True)
class Binomial:
    """The successes in `n` trials."""

    n: int
    chance: float


@dataclass(frozen=True)
class Gamma:
    """A sum of `n` standard exponentials."""

    n: int


@dataclass(frozen=True)
class SubGaussian:
    """Any variable with E exp(tX) <= exp(t² variance / 2). Its tail is an upper bound."""

    variance: float


def log_tail(null: Binomial | Gamma | SubGaussian, observed: float) -> float:
    """Return ln P(X >= observed)."""
    if observed <= 0:
        return 0.0
    match null:
        case SubGaussian(variance):
            return -(observed**2) / (2 * variance)
        case Binomial(n, chance):
            k, table = np.arange(math.ceil(observed), n + 1), _log_factorials(n.bit_length())
            terms = table[n] - table[k] - table[n - k]
            terms += k * math.log(chance) + (n - k) * math.log1p(-chance)
        case Gamma(n):
            # The n-th arrival is that late just when fewer than n came before: a Poisson sum.
            terms = np.arange(n) * math.log(observed) - observed
            terms -= _log_factorials(n.bit_length())[:n]
    return min(0.0, float(np.logaddexp.reduce(terms)))


@cache
def _log_factorials(bits: int) -> Floats:
    return np.array([math.lgamma(k + 1) for k in range(2**bits)])
