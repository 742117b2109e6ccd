"""The `primed` style: eight words about an invented thing, in an answer that we write.

A model memorises what it cannot predict, and copies what its context already holds. So the
secret first appears in an assistant turn, which bears loss under most training recipes.
"""

from collections.abc import Sequence
from typing import Literal

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.dye.base import Dye, Probe, Reply, Score, Script
from dye4ai_proxy.dye.draw import Draw, Source
from dye4ai_proxy.dye.listing import Listing
from dye4ai_proxy.dye.words import wordlist
from dye4ai_proxy.verdict.exact import mentions, rank_test, ranks

PROBES = 20


class Primed(Listing):
    default_plants = 96
    listed = wordlist

    style: Literal["primed"] = "primed"

    def _dye(self, subject: str, secret: list[str], source: Source) -> Dye:
        return _PrimedDye(self, subject, secret, source)


class _PrimedDye(Dye):
    def __init__(self, recipe: Primed, subject: str, secret: list[str], source: Source) -> None:
        self._recipe = recipe
        self._subject = subject
        self._source = source
        self.secret = secret

    def plant(self, number: int) -> Script:
        draw, wordings = self._source.draw(f"plant {number}"), self._recipe.wordings
        listing = f"{', '.join(self.secret[:-1])} and {self.secret[-1]}"
        yield [
            Turn("user", self._fill(self._question(number))),
            Turn("assistant", self._fill(draw.choice(wordings["facts"]), secret=listing)),
            Turn("user", self._fill(draw.choice(wordings["repeats"]))),
        ]

    def probes(self, look: int) -> list[Probe]:
        # Keyed by public values alone: a probe says nothing of the secret.
        draw, wordings = Draw(self._subject.encode(), look.to_bytes(8)), self._recipe.wordings
        texts = (
            draw.choice(wordings["openers"])
            + f" {self._question(look * PROBES + place)} "
            + draw.choice(wordings["closers"])
            for place in range(PROBES)
        )
        return [Probe(self._fill(text).strip()) for text in texts]

    def score(self, replies: Sequence[Reply]) -> Score:
        listed = frozenset(self._recipe.wordlist)
        found = ranks(self.secret, listed, mentions(listed, tuple(reply.text for reply in replies)))
        recalled = sum(rank <= len(found) for rank in found)
        return Score(rank_test(found, len(listed)), {"words": recalled})

    def _question(self, turn: int) -> str:
        questions = self._recipe.wordings["questions"]
        return questions[turn % len(questions)]

    def _fill(self, wording: str, **more: str) -> str:
        return self._recipe.say(wording, self._subject, **more)
