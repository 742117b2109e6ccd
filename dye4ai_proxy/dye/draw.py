"""Keyed, unbiased draws that anyone who is later given the seed can repeat."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

_RANGE = 2**256


class Draw:
    """The stream HMAC-SHA256(key, prefix ‖ counter), with a 64-bit big-endian counter from 0."""

    def __init__(self, key: bytes, prefix: bytes) -> None:
        self._blocks = (hmac.digest(key, prefix + n.to_bytes(8), "sha256") for n in count())

    def block(self) -> bytes:
        return next(self._blocks)

    def below(self, bound: int) -> int:
        while (value := int.from_bytes(self.block())) >= _RANGE - _RANGE % bound:
            pass
        return value % bound

    def choice[T](self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def sample[T](self, options: Sequence[T], size: int) -> list[T]:
        """Return `size` options from distinct places, in the order drawn."""
        places: dict[int, None] = {}
        while len(places) < size:
            places[self.below(len(options))] = None
        return [options[place] for place in places]


@dataclass(frozen=True)
class Source:
    """Where a campaign's secrets come from.

    They depend on the commitment, so no plan can be fitted to a secret.
    """

    seed: bytes = field(repr=False)
    commitment: bytes = b""
    nonce: bytes = b""

    def draw(self, label: str) -> Draw:
        return Draw(self.seed, label.encode() + b"\0" + self.commitment + self.nonce)
