"""What is left of our own mark after the changes that images commonly go through."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from dye4ai_proxy.watermark.finding import Finding
from dye4ai_proxy.watermark.image.files import Picture, Pixels, psnr, rounded
from dye4ai_proxy.watermark.image.pixels import ImageMark

type Change = Callable[[Pixels], Pixels]

VAE = "stabilityai/sd-vae-ft-mse"
MAX_REGENERATED_PIXELS = 2048 * 2048


class Outcome(NamedTuple):
    change: str
    finding: Finding
    psnr: float
    """Of the changed image against the unmarked one."""


def changes(vae: str | None = VAE, diffusion: str | None = None) -> dict[str, Change]:
    found: dict[str, Change] = {
        "untouched": lambda pixels: pixels,
        "JPEG 90": lambda pixels: _jpeg(pixels, 90),
        "JPEG 50": lambda pixels: _jpeg(pixels, 50),
        "blur 1": lambda p: np.asarray(Image.fromarray(p).filter(ImageFilter.GaussianBlur(1))),
        "noise 5": lambda p: rounded(p + np.random.default_rng(0).normal(0, 5, p.shape)),
    }
    if vae or diffusion:
        from dye4ai_proxy.watermark.image import regeneration

        found |= {"VAE": regeneration.by_vae(vae)} if vae else {}
        found |= {"diffusion": regeneration.by_diffusion(diffusion)} if diffusion else {}
    return found


def survival(
    mark: ImageMark, pixels: Pixels, marked: Pixels, tried: Mapping[str, Change]
) -> Iterator[Outcome]:
    for name, change in tried.items():
        changed = change(marked)
        yield Outcome(name, mark.detect(changed), psnr(pixels, changed))


def _jpeg(pixels: Pixels, quality: int) -> Pixels:
    return Picture.read(Picture(pixels).encode("JPEG", quality=quality, subsampling=2)).pixels
