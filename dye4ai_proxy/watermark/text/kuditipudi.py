"""Kuditipudi and others: a ring of keyed rows, read from a random place, stands in for chance."""

import math
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from dye4ai_proxy.watermark.finding import Finding
from dye4ai_proxy.watermark.keyed import Floats, Integers, Key
from dye4ai_proxy.watermark.tails import Gamma, log_tail
from dye4ai_proxy.watermark.text.nucleus import Nucleus
from dye4ai_proxy.watermark.text.tokens import MIN_SCORED

ROWS = 256
MAX_ALIGNED_TOKENS = 1024
GAP = 2
"""The cost of skipping a token or a row. A match gains 0 on average, by chance."""
_RING = np.arange(ROWS)


class Kuditipudi:
    """Exponential-minimum sampling."""

    def __init__(self, key: Key, decoys: int = 199) -> None:
        self._key, *self._decoys = (key.child(self._name, n) for n in range(decoys + 1))

    _name = "kuditipudi"

    def choose(self, nucleus: Nucleus, row: int) -> int:
        return nucleus.race(self._key.uniform(nucleus.tokens, row % ROWS))

    def detect(self, tokens: ArrayLike) -> Finding:
        """Return the better of two tests. One reaches any p, and the other withstands edits."""
        ids = np.asarray(tokens, np.int64)[:MAX_ALIGNED_TOKENS]
        if len(ids) < MIN_SCORED:
            return Finding.too_little(len(ids), MIN_SCORED, "tokens")
        found = self._gapless(ids[:ROWS])
        if found.log_p > -math.log(len(self._decoys) + 1):
            found = min(found, self._aligned(ids), key=lambda one: one.log_p)
        return found.best_of(2)

    def _scores(self, key: Key, tokens: Integers) -> Floats:
        """Return how well each token fits each row: by chance, a standard exponential."""
        return -np.log1p(-key.uniform(tokens[:, None], _RING))

    def _gapless(self, ids: Integers) -> Finding:
        """No row may come twice, or the scores would not be independent."""
        places = np.arange(len(ids))[:, None]
        score = float(self._scores(self._key, ids)[places, (places + _RING) % ROWS].sum(0).max())
        return Finding(log_tail(Gamma(len(ids)), score), len(ids), {"score": score}).best_of(ROWS)

    def _aligned(self, ids: Integers) -> Finding:
        """Rank the key among decoys by least edit cost. One pass covers every starting row."""
        distinct, order = np.unique(ids, return_inverse=True)
        keys = self._key, *self._decoys
        costs = np.stack([1 - self._scores(key, distinct).astype(np.float32) for key in keys])
        best = np.zeros((len(keys), ROWS), np.float32)
        for token in order:
            best = np.minimum(np.roll(best, 1, axis=1) + costs[:, token], best + GAP)
            for skipped in (1, 2, 4):
                np.minimum(best, np.roll(best, skipped, axis=1) + GAP * skipped, out=best)
        least = best.min(axis=1)
        return Finding(math.log(np.mean(least <= least[0])), len(ids), {"cost": float(least[0])})


class KuditipudiITS(Kuditipudi):
    """Inverse-transform sampling, over a vocabulary in secret order."""

    _name = "kuditipudi-its"

    @override
    def choose(self, nucleus: Nucleus, row: int) -> int:
        ordered = nucleus.only(np.argsort(self._key.uniform(nucleus.tokens, ROWS)))
        return ordered.at(float(self._key.uniform(0, row % ROWS)))

    @override
    def _scores(self, key: Key, tokens: Integers) -> Floats:
        rank = key.uniform(tokens[:, None], ROWS)
        distance = np.abs(key.uniform(0, _RING) - rank)
        as_near = np.minimum(rank + distance, 1) - np.maximum(rank - distance, 0)
        return np.asarray(-np.log(as_near))
