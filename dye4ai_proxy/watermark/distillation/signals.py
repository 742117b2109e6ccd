"""DRW and GINSEW: a keyed wave over one input token moves the probabilities of the answer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.distillation.answers import Answer, Chances
from dye4ai_proxy.watermark.finding import Finding
from dye4ai_proxy.watermark.keyed import Floats, Key
from dye4ai_proxy.watermark.tails import SubGaussian, log_tail
from dye4ai_proxy.watermark.text.tokens import MIN_SCORED, Tokenizer

FREQUENCY = 5 * math.pi
"""The authors use 16. Over whole half-turns the wave has an exact law, which `_test` relies on."""
STRENGTH = 0.2


class _Signal:
    def __init__(self, key: Key, tokenizer: Tokenizer, position: int, strength: float) -> None:
        if position < 0 or not 0 < strength < math.inf:
            raise InputError(
                "The position or the strength is out of range.",
                mend="Keep the position at 0 or more, and the strength above 0.",
            )
        self._key, self._tokenizer = key, tokenizer
        self._position, self._strength = position, strength

    def anchor(self, text: str) -> int:
        """Return the input's hashed token. A short input gives its last."""
        ids = self._tokenizer.encode(text)[: self._position + 1]
        return int(ids[-1]) if len(ids) else 0

    def wave(self, anchors: ArrayLike) -> Floats:
        return np.cos(FREQUENCY * self._key.child("phase").uniform(anchors))

    def shifted[T: (float, Floats)](self, mass: T, wave: T) -> T:
        """Return the marked probability of the favoured class, or half of the vocabulary."""
        return (mass + self._strength * (1 + wave)) / (1 + 2 * self._strength)

    def _test(self, responses: Iterable[tuple[int, float]]) -> Finding:
        by_anchor = defaultdict(list)
        for anchor, response in responses:
            by_anchor[anchor].append(response)
        if len(by_anchor) < MIN_SCORED:
            return Finding.too_little(len(by_anchor), MIN_SCORED, "distinct hashed tokens")
        means = np.array([fmean(some) for some in by_anchor.values()])
        weights = means - means.mean()
        # To a model that never saw the mark, the waves are independent, and each has
        # E exp(t wave) = I0(t) <= exp(t² / 4): half the variance that Hoeffding would allow.
        null = SubGaussian(float(weights @ weights) / 2)
        score = float(weights @ self.wave(list(by_anchor))) if null.variance else 0.0
        return Finding(log_tail(null, score), len(by_anchor), {"score": score})


class DRW(_Signal):
    """For classifiers. Half of the inputs that belong to the class `target` carry the mark."""

    def __init__(
        self,
        key: Key,
        tokenizer: Tokenizer,
        target: int = 0,
        position: int = 1,
        strength: float = STRENGTH,
    ) -> None:
        super().__init__(key.child("drw"), tokenizer, position, strength)
        self.target = target

    def mark(self, text: str, chances: Floats) -> tuple[int, Floats]:
        """Return the class to answer with, and the probabilities to show."""
        top, anchor = int(chances.argmax()), self.anchor(text)
        if top != self.target or not self._is_selected(anchor):
            return top, chances
        wave = float(self.wave(anchor))
        marked = chances + self._strength * (1 - wave) / (len(chances) - 1)
        marked /= 1 + 2 * self._strength
        marked[top] = self.shifted(float(chances[top]), wave)
        # Keyed by the input, so that asking again cannot average the mark away.
        draw = self._key.child("label", *self._tokenizer.encode(text)).uniform(0)
        return int(np.searchsorted(np.cumsum(marked)[:-1], draw)), marked

    def test(self, answers: Sequence[Answer], label: str) -> Finding:
        """Test a suspect's answers to inputs that our own unmarked model puts in class `label`."""
        label = label.casefold()

        def response(answer: Answer) -> float:
            if not answer.probabilities:
                return answer.output.strip().casefold() == label
            return sum(p for name, p in answer.probabilities[0].items() if name.casefold() == label)

        anchored = ((self.anchor(answer.input), response(answer)) for answer in answers)
        return self._test(one for one in anchored if self._is_selected(one[0]))

    def _is_selected(self, anchor: int) -> bool:
        return bool(self._key.child("selection").uniform(anchor) < 0.5)


class GINSEW(_Signal):
    """For generators. The wave moves probability between two keyed halves of the vocabulary."""

    def __init__(
        self, key: Key, tokenizer: Tokenizer, position: int = 5, strength: float = STRENGTH
    ) -> None:
        super().__init__(key.child("ginsew"), tokenizer, position, strength)

    def in_first_half(self, tokens: ArrayLike) -> NDArray[np.bool_]:
        return self._key.child("halves").uniform(tokens) < 0.5

    def test(self, answers: Sequence[Answer]) -> Finding:
        return self._test(
            (self.anchor(answer.input), fmean(shares))
            for answer in answers
            if (shares := list(self._shares(answer)))
        )

    def _shares(self, answer: Answer) -> Iterator[float]:
        """Yield the first half's share at each step."""
        if not answer.probabilities:
            yield from map(float, self.in_first_half(self._tokenizer.encode(answer.output)))
        for step in answer.probabilities:
            tokens, chances = self._known(step)
            if total := chances.sum():
                yield float(chances @ self.in_first_half(tokens) / total)

    def _known(self, step: Chances) -> tuple[list[int], Floats]:
        """A suspect with another vocabulary names tokens that ours lacks."""
        named = ((self._tokenizer.id_of(token), chance) for token, chance in step.items())
        known = {token: chance for token, chance in named if token is not None}
        return list(known), np.array(list(known.values()))
