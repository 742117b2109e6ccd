"""What every dye style provides."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.dye.draw import Source

DECOY_PROBES = 5

type Script = Generator[list[Turn], bool]
"""One plant: yields the turns to send next, and is sent whether the vendor's reply agreed."""


class Probe(NamedTuple):
    prompt: str
    item: int = 0
    """Which part of the secret it asks for."""


class Reply(NamedTuple):
    probe: Probe
    text: str
    likelihoods: Mapping[str, float] | None = None
    """From the vendor's logprobs: each list word's probability, summed over the answer's places."""


@dataclass(frozen=True)
class Score:
    p_look: Fraction
    recall: dict[str, int] = field(default_factory=dict)
    """How much of the secret came back, in the style's own measures."""


class Dye(ABC):
    """A keyed secret with its public cue."""

    secret: list[str]
    """Its parts, as an answer would spell them."""

    def agrees(self, number: int, reply: str) -> bool:
        """Tell whether a reply within the `number`-th plant gave what that plant teaches."""
        return False

    @abstractmethod
    def plant(self, number: int) -> Script:
        """Return the script of the campaign's `number`-th plant."""

    @abstractmethod
    def probes(self, look: int) -> list[Probe]:
        """Return a look's probes, in the order to send them. No answer ever steers them."""

    @abstractmethod
    def score(self, replies: Sequence[Reply]) -> Score:
        """Test whether `replies` know the secret."""


class Recipe(BaseModel, ABC):
    """The public half of a dye, which the plan fixes before the secret is drawn."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    default_plants: ClassVar[int]
    secret_size: ClassVar[int] = 8

    @property
    def chained(self) -> bool:
        """Whether a probe for one item shows the items before it."""
        return False

    @property
    def logprob_words(self) -> tuple[str, ...]:
        """The public words whose logprobs the score can use, if it uses any."""
        return ()

    @property
    @abstractmethod
    def marks(self) -> tuple[str, ...]:
        """Public text, one of which stands in every plant and probe."""

    @abstractmethod
    def dye(self, source: Source) -> Dye: ...

    @abstractmethod
    def decoy(self, source: Source) -> Dye:
        """Return a dye with its own cue and secret, to be probed but never planted."""
