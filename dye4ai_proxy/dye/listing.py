"""What the styles share whose secret is a list of words about an invented thing."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

from pydantic import model_validator

from dye4ai_proxy.dye.base import Dye, Recipe
from dye4ai_proxy.dye.draw import Draw, Source
from dye4ai_proxy.dye.wordings import Wordings, fill, wordings_for
from dye4ai_proxy.dye.words import invented_name

_THINGS = ("quilt", "tapestry", "banner", "mural", "mosaic", "frieze")
_PARTS = ("motifs", "emblems", "symbols", "images")


class Listing(Recipe):
    listed: ClassVar[Callable[[], tuple[str, ...]]]

    subject: str
    decoy_subject: str
    parts: str
    wordlist: tuple[str, ...]
    wordings: Wordings

    @model_validator(mode="after")
    def _a_fair_draw(self) -> Self:
        """A verifier reads plans that others wrote, and a word listed twice would load the dice."""
        if not 2 * self.secret_size <= len(self.wordlist) == len(set(self.wordlist)):
            raise ValueError("the word list is too short, or repeats a word")
        return self

    @classmethod
    def design(cls, draw: Draw, wordings: Mapping[str, object]) -> Self:
        subject, decoy = (f"{invented_name(draw)} {thing}" for thing in draw.sample(_THINGS, 2))
        return cls(
            subject=subject,
            decoy_subject=decoy,
            parts=draw.choice(_PARTS),
            wordlist=cls.listed(),
            wordings=wordings_for(cls.model_fields["style"].default, wordings),
        )

    @property
    def marks(self) -> tuple[str, ...]:
        return self.subject, self.decoy_subject

    def dye(self, source: Source) -> Dye:
        return self._dye(self.subject, self._secret(source, "dye"), source)

    def decoy(self, source: Source) -> Dye:
        return self._dye(self.decoy_subject, self._secret(source, "decoy"), source)

    def say(self, wording: str, subject: str, **more: str) -> str:
        return fill(wording, subject=subject, parts=self.parts, **more)

    @abstractmethod
    def _dye(self, subject: str, secret: list[str], source: Source) -> Dye: ...

    def _secret(self, source: Source, label: str) -> list[str]:
        return source.draw(label).sample(self.wordlist, self.secret_size)
