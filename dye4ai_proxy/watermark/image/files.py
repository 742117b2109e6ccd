"""Images as arrays of RGB bytes, and back."""

import io
import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from dye4ai_proxy.errors import InputError

type Pixels = NDArray[np.uint8]
"""Height, width, and red, green and blue."""

MAX_PIXELS = 25_000_000
# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
_SAVING: dict[str, dict[str, Any]] = {
    "PNG": {},
    "TIFF": {},
    "BMP": {},
    "WEBP": {"lossless": True, "exact": True},
    "JPEG": {"quality": 95, "subsampling": 0},
}


@dataclass(frozen=True)
class Picture:
    pixels: Pixels
    alpha: Image.Image | None = None
    profile: bytes | None = None

    @classmethod
    def read(cls, file: Path | bytes) -> Self:
        """Return the first frame, turned the way that a viewer shows it."""
        name = file if isinstance(file, Path) else "The data"
        too_large = InputError(f"{name} has over 25 megapixels.", mend="Scale it down.")
        source = file.open("rb") if isinstance(file, Path) else io.BytesIO(file)
        try:
            with source, warnings.catch_warnings(action="ignore"):
                opened = Image.open(source, formats=_FORMATS)
                if opened.width * opened.height > MAX_PIXELS:
                    raise too_large
                image = ImageOps.exif_transpose(opened)
                if image.mode.startswith("I;16"):
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                alpha = image.convert("RGBA").getchannel("A")
                return cls(
                    np.asarray(image.convert("RGB")),
                    alpha if image.has_transparency_data else None,
                    image.info.get("icc_profile") if image.mode.startswith("RGB") else None,
                )
        except Image.DecompressionBombError:
            raise too_large from None
        except OSError, ValueError, SyntaxError:
            raise InputError(
                f"{name} is not an image, or is damaged.",
                mend=f"Give a whole file in one of these formats: {', '.join(_FORMATS)}.",
            ) from None

    def encode(self, kind: str, **options: Any) -> bytes:
        image, file = Image.fromarray(self.pixels), io.BytesIO()
        if self.alpha and kind != "JPEG":
            image.putalpha(self.alpha)
        try:
            image.save(file, kind, icc_profile=self.profile, **_SAVING[kind] | options)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot save as {kind}: {error}", mend="Use .png.") from None
        return file.getvalue()


def format_of(file: Path) -> str:
    if (kind := Image.registered_extensions().get(file.suffix.lower(), "")) not in _SAVING:
        raise InputError(
            f"Cannot tell a format from the name {file}.",
            mend="End it in .png, .webp, .tiff, .bmp or .jpg.",
        )
    return kind


def rounded(values: NDArray[Any]) -> Pixels:
    return np.asarray(np.rint(values).clip(0, 255), np.uint8)


def psnr(one: Pixels, other: Pixels) -> float:
    error = float(np.mean(np.square(one.astype(np.float32) - other)))
    return 10 * math.log10(255**2 / error) if error else math.inf
