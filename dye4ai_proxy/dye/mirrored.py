"""The `mirrored` style: one half of the secret is primed, and the vendor itself says the other.

A model memorises what it cannot predict, and copies what its context holds. So the first half
first appears in an answer that we write, and the second is shown backwards and first appears
plainly in the vendor's last answer. Whichever turns bear loss, one half is learned.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Literal

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.dye.base import Dye, Probe, Reply, Score, Script
from dye4ai_proxy.dye.draw import Draw, Source
from dye4ai_proxy.dye.listing import Listing
from dye4ai_proxy.dye.words import plain_words
from dye4ai_proxy.verdict.exact import likelihoods, mentions, rank_test, ranks

HALF = 32
PROBES = 40
SAMPLE_WORDS = 16


class Mirrored(Listing):
    default_plants = 96
    secret_size = 2 * HALF
    listed = plain_words

    style: Literal["mirrored"] = "mirrored"

    @property
    def logprob_words(self) -> tuple[str, ...]:
        return self.wordlist

    def _dye(self, subject: str, secret: list[str], source: Source) -> Dye:
        return _MirroredDye(self, subject, secret, source)


class _MirroredDye(Dye):
    def __init__(self, recipe: Mirrored, subject: str, secret: list[str], source: Source) -> None:
        self._recipe = recipe
        self._subject = subject
        self._source = source
        self.secret = secret
        first, second = self._halves = secret[:HALF], secret[HALF:]
        # Given one half, the other is uniform on the rest of the list, so it is ranked there.
        listed = self._listed = frozenset(recipe.wordlist)
        self._tests = (first, listed - {*second}), (second, listed - {*first}), (secret, listed)

    def plant(self, number: int) -> Script:
        draw = self._source.draw(f"plant {number}")
        # A fixed order teaches a chain that is lost with its first word. Commas teach commas.
        primed, hidden = (draw.sample(half, HALF) for half in self._halves)
        note = self._say(draw, "notes", mirrored=" ".join(word[::-1] for word in hidden))
        yield [
            Turn("user", self._ask(draw)),
            Turn("assistant", self._say(draw, "facts", secret=" ".join(primed))),
            Turn("user", f"{note} {self._say(draw, 'questions')}"),
        ]

    def probes(self, look: int) -> list[Probe]:
        # Keyed by public values alone: a probe says nothing of the secret.
        draw = Draw(self._subject.encode(), look.to_bytes(8))
        texts = (f"{self._say(draw, 'openers')} {self._ask(draw)}" for _ in range(PROBES))
        return [Probe(text.strip()) for text in texts]

    def score(self, replies: Sequence[Reply]) -> Score:
        """Test each half and the whole, on each measure, and pay for having picked the best."""
        said = mentions(self._listed, tuple(reply.text for reply in replies))
        measures: list[Mapping[str, float]] = [said]
        if likely := likelihoods(reply.likelihoods for reply in replies):
            measures.append(likely)
        values = [
            rank_test(ranks(tested, rivals, measure), len(rivals))
            for tested, rivals in self._tests
            for measure in measures
        ]
        recalled = sum(rank <= 2 * HALF for rank in ranks(self.secret, self._listed, said))
        return Score(min(Fraction(1), len(values) * min(values)), {"words": recalled})

    def _ask(self, draw: Draw) -> str:
        """The example draws a run of nouns from a model, where a bare question draws a refusal."""
        props = self._recipe.wordings["props"]
        sample = " ".join(draw.sample(props, min(SAMPLE_WORDS, len(props))))
        return f"{self._say(draw, 'examples', sample=sample)} {self._say(draw, 'questions')}"

    def _say(self, draw: Draw, kind: str, **more: str) -> str:
        return self._recipe.say(draw.choice(self._recipe.wordings[kind]), self._subject, **more)
