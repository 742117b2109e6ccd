"""What the image marks share, and the two that need no network."""

from abc import ABC, abstractmethod
from typing import override

import numpy as np
from numpy.typing import NDArray

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.finding import Finding
from dye4ai_proxy.watermark.image.files import Pixels, rounded
from dye4ai_proxy.watermark.keyed import Floats, Integers, Key
from dye4ai_proxy.watermark.tails import Binomial, log_tail

type Bits = NDArray[np.bool_]

MIN_SIDE = 64
PAYLOAD_BITS = 64


class ImageMark(ABC):
    """Hides keyed bits. Reading never looks at them, so by chance each matches half the time."""

    def __init__(self, key: Key) -> None:
        self._key = key

    def embed(self, pixels: Pixels) -> Pixels:
        if min(pixels.shape[:2]) < MIN_SIDE:
            raise InputError(
                f"The image is under {MIN_SIDE} pixels high or wide.", mend="Give a larger one."
            )
        return self._write(pixels)

    def detect(self, pixels: Pixels) -> Finding:
        if (side := min(pixels.shape[:2])) < MIN_SIDE:
            return Finding(0.0, 0, note=f"Too small to judge: a side of {side} pixels.")
        bits = self._read(pixels)
        matches = int(np.count_nonzero(bits == self._payload(len(bits))))
        return Finding(log_tail(Binomial(len(bits), 0.5), matches), len(bits), {"matches": matches})

    def _payload(self, bits: int = PAYLOAD_BITS) -> Bits:
        return self._key.child("payload").uniform(np.arange(bits)) < 0.5

    @abstractmethod
    def _write(self, pixels: Pixels) -> Pixels: ...

    @abstractmethod
    def _read(self, pixels: Pixels) -> Bits: ...


class LSB(ImageMark):
    """The lowest bits of keyed pixels."""

    _DRAWS = 4096

    def __init__(self, key: Key) -> None:
        super().__init__(key.child("lsb"))

    @override
    def _write(self, pixels: Pixels) -> Pixels:
        marked, places = pixels.copy(), self._places(pixels)
        marked.flat[places] = pixels.flat[places] & 0xFE | self._payload(len(places))
        return marked

    @override
    def _read(self, pixels: Pixels) -> Bits:
        return np.asarray(pixels.flat[self._places(pixels)] & 1, np.bool_)

    def _places(self, pixels: Pixels) -> Integers:
        draws = self._key.child("places").uniform(np.arange(self._DRAWS))
        return np.unique((draws * pixels.size).astype(np.int64))


class DwtDctSvd(ImageMark):
    """Quantises the top singular value of each 4 by 4 block in the Haar LL band of chroma U.

    The DCT of the name is orthogonal and changes no singular value, so it is not computed.
    """

    _STEP = 36
    _TO_U = np.array([-0.14713, -0.28886, 0.436], np.float32)
    _FROM_U = np.array([0, -0.39465, 2.03211], np.float32)
    _PASSES = 3

    def __init__(self, key: Key) -> None:
        super().__init__(key.child("dwt-dct-svd"))

    @override
    def _write(self, pixels: Pixels) -> Pixels:
        marked = pixels.copy()
        # Clipping at black and white undoes part of a pass, and the next makes up for it.
        for _ in range(self._PASSES):
            left, values, right = np.linalg.svd(self._blocks(marked))
            top = values[..., 0]
            offset = 0.25 + 0.5 * self._payload()[self._slots(top.shape)]
            change = (np.rint(top / self._STEP - offset) + offset) * self._STEP - top
            blocks = change[..., None, None] * left[..., :1] * right[..., :1, :]
            band = blocks.swapaxes(1, 2).reshape(4 * top.shape[0], -1).astype(np.float32)
            chroma = band.repeat(2, axis=0).repeat(2, axis=1) / 2
            covered = marked[: chroma.shape[0], : chroma.shape[1]]
            covered[:] = rounded(covered + chroma[..., None] * self._FROM_U)
        return marked

    @override
    def _read(self, pixels: Pixels) -> Bits:
        top = np.linalg.svd(self._blocks(pixels), compute_uv=False)[..., 0]
        votes = -np.sin(2 * np.pi * top / self._STEP)
        return np.bincount(self._slots(top.shape).ravel(), votes.ravel(), PAYLOAD_BITS) > 0

    def _blocks(self, pixels: Pixels) -> Floats:
        rows, columns = pixels.shape[0] // 8, pixels.shape[1] // 8
        chroma = pixels[: 8 * rows, : 8 * columns] @ self._TO_U + 128
        band = chroma.reshape(rows, 4, 2, columns, 4, 2).sum(axis=(2, 5), dtype=np.float64) / 2
        return np.asarray(band.swapaxes(1, 2))

    @staticmethod
    def _slots(shape: tuple[int, ...]) -> Integers:
        """Tile the payload 8 by 8, so that every part of the image holds all of it."""
        rows, columns = np.indices(shape)
        return np.asarray(rows % 8 * 8 + columns % 8)
