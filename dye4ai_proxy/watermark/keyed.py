"""The keyed function of every scheme: up to five small integers in, a uniform number out."""

import hmac
import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import ArrayLike, NDArray

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.home import Home

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]

FIELD_BITS = 24
MAX_FIELDS = 5
_ZERO = np.uint64(0)
_ONE = np.uint64(0x3FF << 52 | 1)


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.secret) != 32:
            raise InputError("A watermark key has 32 bytes.", mend="Use Key.of_home().")

    @classmethod
    def of_home(cls, recipient: str = "") -> Self:
        """Return the home's key for one vendor or customer, or its general one."""
        return cls(Home.locate().keys().watermark_key).child(recipient)

    def child(self, *names: object) -> Self:
        """Return a key that tells nothing of this one, nor of any child by other names."""
        return type(self)(hmac.digest(self.secret, ascii(list(map(str, names))).encode(), "sha256"))

    def uniform(self, *fields: ArrayLike) -> Floats:
        """Return a number in (0, 1) for each tuple of `fields`, which broadcast together.

        Distinct tuples give independent numbers. All of them cost one call of AES.
        """
        columns = [np.asarray(one, np.int64).view(np.uint64) for one in fields]
        if len(columns) > MAX_FIELDS or any(c.max(initial=0) >> FIELD_BITS for c in columns):
            raise ValueError(f"The keyed function takes {MAX_FIELDS} fields of {FIELD_BITS} bits.")
        a, b, c, d, e = columns + [_ZERO] * (MAX_FIELDS - len(columns))
        shape = np.broadcast(*columns).shape
        # The cipher wants a block to spare behind its output.
        blocks = np.empty((math.prod(shape) + 1, 2), "<u8")
        inputs = blocks[:-1].reshape(*shape, 2)
        np.bitwise_or(a, b << 24 | c << 48, out=inputs[..., 0])
        inputs[..., 1] = c >> 16 | d << 8 | e << 32
        raw = blocks.reshape(-1).view(np.uint8).data
        Cipher(algorithms.AES(self.secret), modes.ECB()).encryptor().update_into(raw[:-16], raw)
        # Random bits under the exponent of 1.0 are a float in (1, 2), with no conversion to pay.
        bits = inputs[..., 0] >> 12
        bits |= _ONE
        return np.asarray(bits).view(np.float64) - 1.0
