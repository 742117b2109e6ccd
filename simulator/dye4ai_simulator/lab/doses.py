"""A dye at a dose, as the product would plant it and a capable vendor would answer."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from dye4ai_proxy.dye import AnyRecipe, Style, design
from dye4ai_proxy.dye.base import Dye
from dye4ai_proxy.dye.draw import Source
from dye4ai_proxy.dye.rehearsal import rehearse
from dye4ai_simulator.chat import Transcript
from dye4ai_simulator.model import ChatModel


@dataclass(frozen=True)
class Dose:
    name: str
    """Doses with different names have independent cues and secrets."""
    plants: int
    style: Style = "mirrored"
    variant: str = ""
    """In the paper style, set for its form with a hint for each item, and words for numbers."""
    appended: bool = True

    @cached_property
    def recipe(self) -> AnyRecipe:
        return design(
            self.style,
            self._source.draw("cues"),
            {},
            statement=self.name,
            signature=b"",
            encoding="words" if self.variant else "decimal",
            own_hints=bool(self.variant),
        )

    @cached_property
    def dye(self) -> Dye:
        return self.recipe.dye(self._source)

    def plant(self, number: int) -> Transcript:
        return tuple(rehearse(self.recipe, self.dye, number)[-1])

    def tokens(self, model: ChatModel) -> int:
        """Count the dye's own turns in all the plants, the vendor's answers among them."""
        plants = map(self.plant, range(1, self.plants + 1))
        return sum(len(model.encode(turn.text)) for turns in plants for turn in turns)

    @property
    def _source(self) -> Source:
        return Source(sha256(self.name.encode()).digest())
