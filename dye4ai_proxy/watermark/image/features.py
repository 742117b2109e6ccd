"""A mark in what a frozen network sees: pixels are nudged until its features point a keyed way."""

from typing import override

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModel

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.image.files import Pixels, rounded
from dye4ai_proxy.watermark.image.pixels import PAYLOAD_BITS, Bits, ImageMark
from dye4ai_proxy.watermark.keyed import Key
from dye4ai_proxy.watermark.pretrained import device, frozen

PSNR = 40
_SIDE = 112
"""The network sees a thumbnail, so the mark lies in the coarse detail that compression keeps."""
_MARGIN = 0.04
_NOISE = 1.5
_MEAN, _SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


class Features(ImageMark):
    def __init__(self, key: Key, network: str, steps: int = 80) -> None:
        super().__init__(key.child("features"))
        self._network, self._steps = frozen(AutoModel, network), steps
        try:
            width = len(self._features(torch.zeros(1, 3, _SIDE, _SIDE, device=device())))
        except TypeError, ValueError, AttributeError, RuntimeError:
            raise InputError(
                f"{network} gives no pooled features of a {_SIDE}-pixel image.",
                mend="Name a vision backbone, such as facebook/dinov2-small.",
            ) from None
        numbers = self._key.child("directions").uniform(*np.indices((width, PAYLOAD_BITS)))
        directions = np.linalg.qr(numbers - 0.5).Q
        self._directions = torch.from_numpy(directions).float().to(device())

    @override
    def _write(self, pixels: Pixels) -> Pixels:
        small, budget = _resized(_tensor(pixels), (_SIDE, _SIDE)), 255 / 10 ** (PSNR / 20)
        signs = torch.from_numpy(np.where(self._payload(), 1.0, -1.0)).to(small)
        nudge = torch.zeros_like(small, requires_grad=True)
        optimizer = torch.optim.Adam([nudge], lr=1.0)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self._steps)
        chance = torch.Generator().manual_seed(0)
        for _ in range(self._steps):
            # Seen through what scaling and noise will do to it, the nudge learns to outlast them.
            seen = _resized(_resized(nudge, (2 * _SIDE, 2 * _SIDE)), (_SIDE, _SIDE))
            noise = _NOISE * torch.randn(small.shape, generator=chance).to(small)
            scores = self._features((small + seen + noise).clamp(0, 255)) @ self._directions
            optimizer.zero_grad()
            functional.softplus(-scores * signs / _MARGIN).sum().backward()
            optimizer.step()
            schedule.step()
            with torch.no_grad():
                nudge *= (budget / nudge.square().mean().sqrt()).clamp(max=1)
        full = _resized(nudge.detach(), pixels.shape[:2])[0].permute(1, 2, 0).cpu().numpy()
        return rounded(pixels + full * (budget / max(float(np.sqrt(np.mean(full**2))), 1e-6)))

    @override
    def _read(self, pixels: Pixels) -> Bits:
        scores = self._features(_resized(_tensor(pixels), (_SIDE, _SIDE))) @ self._directions
        return np.asarray((scores > 0).cpu())

    def _features(self, image: torch.Tensor) -> torch.Tensor:
        mean, spread = (image.new_tensor(one).view(3, 1, 1) for one in (_MEAN, _SPREAD))
        standard = ((image - mean) / spread).to(self._network.dtype)
        pooled = self._network(pixel_values=standard).pooler_output
        return functional.normalize(pooled.float().flatten(), dim=0)


def _tensor(pixels: Pixels) -> torch.Tensor:
    return torch.tensor(pixels, device=device()).permute(2, 0, 1)[None].float()


def _resized(image: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    return torch.as_tensor(functional.interpolate(image, size, mode="bilinear", antialias=True))
