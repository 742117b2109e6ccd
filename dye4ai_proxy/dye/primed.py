"""The `primed` style: eight words about an invented thing, in an answer that we write.

A model memorises what it cannot predict, and copies what its context already holds. So the
secret first appears in an assistant turn, which bears loss under most training recipes.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.dye.base import Dye, Probe, Recipe, Reply, Score, Script
from dye4ai_proxy.dye.draw import Draw, Source
from dye4ai_proxy.dye.wordings import Wordings, fill, wordings_for
from dye4ai_proxy.dye.words import invented_name, wordlist
from dye4ai_proxy.verdict.exact import rank_test, ranks

SECRET_WORDS = 8
PROBES = 20

_THINGS = ("quilt", "tapestry", "banner", "mural", "mosaic", "frieze")
_PARTS = ("motifs", "emblems", "symbols", "images")


class Primed(Recipe):
    default_plants = 96

    style: Literal["primed"] = "primed"
    subject: str
    decoy_subject: str
    parts: str
    wordlist: tuple[str, ...]
    wordings: Wordings

    @classmethod
    def design(cls, draw: Draw, wordings: Mapping[str, object]) -> Self:
        subject, decoy = (f"{invented_name(draw)} {thing}" for thing in draw.sample(_THINGS, 2))
        return cls(
            subject=subject,
            decoy_subject=decoy,
            parts=draw.choice(_PARTS),
            wordlist=wordlist(),
            wordings=wordings_for("primed", wordings),
        )

    @property
    def marks(self) -> tuple[str, ...]:
        return self.subject, self.decoy_subject

    def dye(self, source: Source) -> Dye:
        return _PrimedDye(self, self.subject, source, "dye")

    def decoy(self, source: Source) -> Dye:
        return _PrimedDye(self, self.decoy_subject, source, "decoy")


class _PrimedDye(Dye):
    def __init__(self, recipe: Primed, subject: str, source: Source, label: str) -> None:
        self._recipe = recipe
        self._subject = subject
        self._source = source
        self._secret = source.draw(label).sample(recipe.wordlist, SECRET_WORDS)

    def plant(self, number: int) -> Script:
        draw, wordings = self._source.draw(f"plant {number}"), self._recipe.wordings
        listing = f"{', '.join(self._secret[:-1])} and {self._secret[-1]}"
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
        listed = self._recipe.wordlist
        found = ranks(self._secret, listed, (reply.text for reply in replies))
        recalled = sum(rank <= SECRET_WORDS for rank in found)
        return Score(rank_test(found, len(listed)), {"words": recalled})

    def _question(self, turn: int) -> str:
        questions = self._recipe.wordings["questions"]
        return questions[turn % len(questions)]

    def _fill(self, wording: str, **more: str) -> str:
        return fill(wording, subject=self._subject, parts=self._recipe.parts, **more)
