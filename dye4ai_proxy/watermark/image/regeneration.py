"""Regeneration: an image is drawn again by a generative model, as a vendor's pipeline may do."""

import warnings
from collections.abc import Callable
from typing import Any

import diffusers
import numpy as np
import torch

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.image.files import Pixels, rounded
from dye4ai_proxy.watermark.pretrained import device, fetch

TIMESTEPS = (60, 40, 20)
"""Noise is added at the first, of a thousand, and removed in a DDIM step from each."""
_VAE_NOISE = 0.1

type Redraw = Callable[[torch.Tensor], torch.Tensor]


def by_vae(name: str) -> Callable[[Pixels], Pixels]:
    vae = _load(diffusers.AutoencoderKL, name)
    return _on_pixels(_in_latents(vae, lambda z: z + _VAE_NOISE * _noise(z)), multiple=8)


def by_diffusion(name: str) -> Callable[[Pixels], Pixels]:
    """Take a model of pixels, such as a DDPM, or of latents, such as Stable Diffusion 1 or 2."""
    pipeline = _load(diffusers.DiffusionPipeline, name)
    if isinstance(getattr(pipeline, "unet", None), diffusers.UNet2DModel):
        side = pipeline.unet.config.sample_size
        return _on_pixels(_in_tiles(_denoiser(pipeline), side), multiple=side)
    if type(pipeline).__name__ == "StableDiffusionPipeline":
        with torch.no_grad():
            no_prompt, _ = pipeline.encode_prompt("", device(), 1, False)
        return _on_pixels(_in_latents(pipeline.vae, _denoiser(pipeline, no_prompt)), multiple=64)
    raise InputError(
        f"{name} is a {type(pipeline).__name__}, which is not supported.",
        mend="Name a DDPM, or Stable Diffusion 1 or 2.",
    )


def _load(kind: Any, name: str) -> Any:
    diffusers.utils.logging.set_verbosity_error()
    diffusers.utils.logging.disable_progress_bar()
    with warnings.catch_warnings(action="ignore"):
        return fetch(kind, name, use_safetensors=True).to(device())


def _denoiser(pipeline: Any, *condition: torch.Tensor) -> Redraw:
    scheduler: Any = diffusers.DDIMScheduler.from_config(pipeline.scheduler.config)
    scheduler.set_timesteps(scheduler.config.num_train_timesteps // (TIMESTEPS[0] - TIMESTEPS[1]))

    def redraw(clean: torch.Tensor) -> torch.Tensor:
        x = scheduler.add_noise(clean, _noise(clean), torch.tensor(TIMESTEPS[:1]))
        for timestep in TIMESTEPS:
            step = scheduler.step(pipeline.unet(x, timestep, *condition).sample, timestep, x)
            x = step.prev_sample
        return torch.as_tensor(step.pred_original_sample)

    return redraw


def _in_latents(vae: Any, redraw: Redraw) -> Redraw:
    vae.enable_tiling()
    scale = vae.config.scaling_factor
    return lambda x: vae.decode(redraw(vae.encode(x).latent_dist.mode() * scale) / scale).sample


def _in_tiles(redraw: Redraw, side: int) -> Redraw:
    """A model of pixels knows only the size that it was trained at."""

    def by_rows(image: torch.Tensor) -> torch.Tensor:
        rows = (redraw(torch.cat(row.split(side, dim=3))) for row in image.split(side, dim=2))
        return torch.cat([torch.cat(tiles.split(1), dim=3) for tiles in rows], dim=2)

    return by_rows


def _on_pixels(redraw: Redraw, multiple: int) -> Callable[[Pixels], Pixels]:
    def run(pixels: Pixels) -> Pixels:
        height, width, _ = pixels.shape
        padded = np.pad(pixels, ((0, -height % multiple), (0, -width % multiple), (0, 0)), "edge")
        image = torch.from_numpy(padded).to(device()).permute(2, 0, 1)[None] / 127.5 - 1
        with torch.no_grad(), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            drawn = redraw(image)[0, :, :height, :width].float()
        return rounded((drawn.permute(1, 2, 0).cpu().numpy() + 1) * 127.5)

    return run


def _noise(like: torch.Tensor) -> torch.Tensor:
    """Drawn on the CPU, so that every device gives the same."""
    return torch.randn(like.shape).to(like)
