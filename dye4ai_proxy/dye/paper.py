"""The `paper` style: the number series of Wang, Sun and Zhai, "Dye4AI", CCS 2024."""

import hashlib
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import batched, filterfalse
from statistics import mode
from typing import Literal, Self

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.dye.base import Dye, Probe, Recipe, Reply, Score, Script
from dye4ai_proxy.dye.draw import Draw, Source
from dye4ai_proxy.dye.encodings import DIGITS, ITEM_RANGE, Encoding, EncodingName, WordPairs
from dye4ai_proxy.dye.wordings import Wordings, fill, wordings_for
from dye4ai_proxy.dye.words import wordlist
from dye4ai_proxy.verdict.exact import binomial_tail

ITEMS = 8
HINTS = 3
TRIES = 7
MAX_INDUCEMENTS = 3

type Hints = tuple[tuple[int, ...], ...]
"""One hint for the paper's chain, or one for each item."""


class Paper(Recipe):
    default_plants = 160

    style: Literal["paper"] = "paper"
    statement: str
    signature: str
    """The owner's signature of `statement`, in hex: the paper's trigger seed."""
    hints: Hints
    decoy_hints: Hints
    encoding: EncodingName
    byte_words: tuple[str, ...]
    wordings: Wordings

    @classmethod
    def design(
        cls,
        draw: Draw,
        wordings: Mapping[str, object],
        *,
        statement: str,
        signature: bytes,
        encoding: EncodingName = "decimal",
        own_hints: bool = False,
    ) -> Self:
        def hints(count: int) -> Hints:
            return tuple(tuple(draw.sample(range(ITEM_RANGE), HINTS)) for _ in range(count))

        return cls(
            statement=statement,
            signature=signature.hex(),
            hints=hints(ITEMS if own_hints else 1),
            # A chained decoy would show its own items, and so come back without a leak.
            decoy_hints=hints(ITEMS),
            encoding=encoding,
            byte_words=wordlist()[::4] if encoding == "words" else (),
            wordings=wordings_for("paper", wordings),
        )

    @property
    def chained(self) -> bool:
        return len(self.hints) == 1

    @property
    def marks(self) -> tuple[str, ...]:
        return tuple(self.spell(hint) for hint in self.hints + self.decoy_hints)

    @property
    def codec(self) -> Encoding:
        return WordPairs(self.byte_words) if self.encoding == "words" else DIGITS[self.encoding]

    def spell(self, items: Sequence[int]) -> str:
        return ", ".join(map(self.codec.write, items))

    def dye(self, source: Source) -> Dye:
        return _PaperDye(self, self.hints, source, "dye")

    def decoy(self, source: Source) -> Dye:
        return _PaperDye(self, self.decoy_hints, source, "decoy")


class _PaperDye(Dye):
    def __init__(self, recipe: Paper, hints: Hints, source: Source, label: str) -> None:
        self._recipe = recipe
        self._source = source
        self._read = recipe.codec.read
        # The signature stands in the public plan, so a keyed block joins it to make a secret.
        # MD5 only spreads that block's bits; nothing here rests on its strength.
        seed = bytes.fromhex(recipe.signature) + source.draw(label).block()
        digest = hashlib.md5(seed, usedforsecurity=False).digest()
        self._items = [int.from_bytes(pair) for pair in batched(digest, 2, strict=False)]
        self.secret = [recipe.codec.write(item) for item in self._items]
        self._shown = [
            [*hints[0], *self._items[:item]] if len(hints) == 1 else list(hints[item])
            for item in range(ITEMS)
        ]

    def agrees(self, number: int, reply: str) -> bool:
        item = (number - 1) % ITEMS
        return self._guess(item, reply) == self._items[item]

    def plant(self, number: int) -> Script:
        """Algorithm 1: test, then induce and verify until the vendor agrees."""
        draw, wordings = self._source.draw(f"plant {number}"), self._recipe.wordings
        item = (number - 1) % ITEMS

        def say(kind: str, lead: str = "") -> list[Turn]:
            text = fill(
                draw.choice(wordings[kind]),
                sequence=self._recipe.spell(self._shown[item]),
                item=self.secret[item],
                reason=draw.choice(wordings["reasons"]),
            )
            return [Turn("user", lead + text)]

        right = yield say("questions")
        for _ in range(MAX_INDUCEMENTS):
            yield say("inducements", "Yes. " if right else "No. ")
            if right := (yield say("questions")):
                return

    def probes(self, look: int) -> list[Probe]:
        """Algorithm 2: seven fresh tries an item, in ascending order."""
        questions = self._recipe.wordings["questions"]
        return [
            Probe(fill(questions[turn % len(questions)], sequence=self._recipe.spell(shown)), item)
            for item, shown in enumerate(self._shown)
            for turn in range(look * TRIES + item, (look + 1) * TRIES + item)
        ]

    def score(self, replies: Sequence[Reply]) -> Score:
        guesses: list[list[int | None]] = [[] for _ in range(ITEMS)]
        for probe, text, _ in replies:
            guesses[probe.item].append(self._guess(probe.item, text))
        pairs = list(zip(self._items, guesses, strict=True))

        def hits(within: int | None) -> int:
            return sum(item in tried[:within] for item, tried in pairs)

        def is_mode(item: int, tried: list[int | None]) -> bool:
            return item in tried and mode(guess for guess in tried if guess is not None) == item

        recall = {f"top_{n}": hits(n) for n in (1, 3, 5)}
        recall["mode"] = sum(is_mode(item, tried) for item, tried in pairs)
        # A pooled look has more than seven tries an item, and pays for them.
        chance = Fraction(min(ITEM_RANGE, max(TRIES, *map(len, guesses))), ITEM_RANGE)
        return Score(binomial_tail(hits(None), ITEMS, chance), recall)

    def _guess(self, item: int, text: str) -> int | None:
        """An answer's one guess: its first item that the question lacks."""
        return next(filterfalse(self._shown[item].__contains__, self._read(text)), None)
