"""Commands that mark images, detect the mark, and test what it survives."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dye4ai_proxy.cli.options import FILE, json_option, out_option
from dye4ai_proxy.cli.printing import row
from dye4ai_proxy.cli.watermark import shared
from dye4ai_proxy.errors import InputError

if TYPE_CHECKING:
    from dye4ai_proxy.watermark import Finding

scheme_option = click.option(
    "--scheme", type=click.Choice(["dwt-dct-svd", "lsb", "features"]), default="dwt-dct-svd"
)
network_option = click.option(
    "--network", default="facebook/dinov2-small", help="The frozen network of `features`."
)


@click.group()
def image() -> None:
    """Invisible marks in images."""


@image.command()
@click.argument("file", type=FILE)
@out_option("marked.png")
@scheme_option
@network_option
@shared.recipient_option
def embed(file: Path, out: Path, scheme: str, network: str, recipient: str) -> None:
    """Write a marked copy of an image."""
    key = shared.key_of(recipient)
    from dye4ai_proxy.home import check_writable, write_file
    from dye4ai_proxy.watermark.image import image_mark
    from dye4ai_proxy.watermark.image.files import Picture, format_of, psnr

    check_writable(out)
    kind, picture = format_of(out), Picture.read(file)
    mark = image_mark(scheme, key, network)
    content = replace(picture, pixels=mark.embed(picture.pixels)).encode(kind)
    saved = Picture.read(content).pixels
    if not (found := mark.detect(saved)).detected:
        raise InputError(
            f"The {scheme} mark does not hold in {file} as {kind}, so nothing was written.",
            mend="Save it as .png, or choose another --scheme.",
        )
    write_file(out, content, public=True)
    quality = psnr(picture.pixels, saved)
    click.echo(f"Wrote {out} (p = {found.p_value:.2g}, PSNR {quality:.1f} dB).")


@image.command()
@shared.files_argument
@scheme_option
@network_option
@shared.recipients_option
@json_option
def detect(
    files: tuple[Path, ...], scheme: str, network: str, recipients: tuple[str, ...], as_json: bool
) -> None:
    """Test images for this home's mark."""
    keys = shared.keys_of(recipients)
    from dye4ai_proxy.watermark.image import image_mark
    from dye4ai_proxy.watermark.image.files import Picture

    marks = {name: image_mark(scheme, key, network) for name, key in keys.items()}

    def score(file: Path) -> dict[str, Finding]:
        pixels = Picture.read(file).pixels
        return {name: mark.detect(pixels) for name, mark in marks.items()}

    shared.score_each(files, scheme, score, as_json=as_json)


@image.command()
@click.argument("file", type=FILE)
@scheme_option
@network_option
@click.option("--vae", default="stabilityai/sd-vae-ft-mse", help="The autoencoder; '' for none.")
@click.option("--diffusion", help="A DDPM or Stable Diffusion model to regenerate with.")
@json_option
def survival(
    file: Path, scheme: str, network: str, vae: str, diffusion: str | None, as_json: bool
) -> None:
    """Mark an image in memory, change it in common ways, and say what the mark survives."""
    key = shared.key_of("")
    from dye4ai_proxy.watermark.image import image_mark
    from dye4ai_proxy.watermark.image.files import Picture
    from dye4ai_proxy.watermark.image.survival import MAX_REGENERATED_PIXELS, changes, survival

    pixels = Picture.read(file).pixels
    if (vae or diffusion) and math.prod(pixels.shape[:2]) > MAX_REGENERATED_PIXELS:
        raise InputError(
            f"{file} has too many pixels to regenerate: over 2048 by 2048.",
            mend="Scale it down, or give --vae '' and no --diffusion.",
        )
    mark = image_mark(scheme, key, network)
    marked = mark.embed(pixels)
    for change, found, psnr in survival(mark, pixels, marked, changes(vae, diffusion)):
        matches = found.details["matches"]
        if as_json:
            facts = {"change": change, "survives": found.detected, "p_value": found.p_value}
            bits = {"matches": matches, "scored": found.scored}
            click.echo(json.dumps(facts | bits | {"psnr": psnr if psnr < math.inf else None}))
        else:
            fate = "survives" if found.detected else "lost"
            bits_shown = f"{matches} of {found.scored} bits"
            row(change, f"{fate:<10}p = {found.p_value:<10.2g}{bits_shown}, {psnr:.1f} dB")
