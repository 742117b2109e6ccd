"""Which image marks survive what."""

from pathlib import Path
from statistics import fmean

import matplotlib
import numpy as np
from PIL import Image, ImageOps

from dye4ai_proxy.watermark import Finding
from dye4ai_proxy.watermark.image import image_mark
from dye4ai_proxy.watermark.image.files import Picture, Pixels
from dye4ai_proxy.watermark.image.survival import changes, survival
from dye4ai_simulator import hardware
from dye4ai_simulator.lab.bench import Bench
from dye4ai_simulator.lab.findings import Cell, Findings
from dye4ai_simulator.lab.watermarks import material

DIFFUSION = "google/ddpm-cifar10-32"
SIDE = 256


def image_marks(bench: Bench) -> Findings:
    portrait = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")
    photos = [_square(file) for file in (bench.images or [portrait])[: bench.sized(1, 3, 1000)]]
    diffusion = str(bench.chosen.get("model", DIFFUSION))
    tried = changes(diffusion=diffusion)
    table: dict[str, dict[str, Cell]] = {}
    for scheme in ("dwt-dct-svd", "lsb", "features"):
        bench.narrator.note(f"Marking {len(photos)} images: {scheme}")
        ours, other = (image_mark(scheme, material.key(bench, n)) for n in ("ours", "another"))
        marked = list(map(ours.embed, photos))
        with hardware.mixed_precision():
            runs = [list(survival(ours, *pair, tried)) for pair in zip(photos, marked, strict=True)]
        for outcomes in zip(*runs, strict=True):
            cell = _cell([outcome.finding for outcome in outcomes])
            cell.text += f", {fmean(outcome.psnr for outcome in outcomes):.0f} dB"
            table.setdefault(outcomes[0].change, {})[scheme] = cell
        table.setdefault("wrong key", {})[scheme] = _cell(list(map(other.detect, marked)))
        table.setdefault("unmarked", {})[scheme] = _cell(list(map(ours.detect, photos)))
    title = "Images detected at p ≤ 1e-6, the share of bits that match, and PSNR."
    return Findings(title=title, across="change", measure="% of bits that match", table=table)


def _square(file: Path) -> Pixels:
    return np.asarray(ImageOps.fit(Image.fromarray(Picture.read(file).pixels), (SIDE, SIDE)))


def _cell(findings: list[Finding]) -> Cell:
    right = fmean(one.details["matches"] / one.scored for one in findings)
    found = sum(one.detected for one in findings)
    return Cell(value=100 * right, text=f"{found}/{len(findings)}, {right:.0%}")
