"""Marks in images."""

import json
from pathlib import Path

import diffusers
import matplotlib
import numpy as np
import pytest
import torch
import transformers
from click.testing import CliRunner
from PIL import Image

from dye4ai_proxy.cli import main
from dye4ai_proxy.home import Home
from dye4ai_proxy.watermark import Key
from dye4ai_proxy.watermark.image import image_mark
from dye4ai_proxy.watermark.image.features import Features
from dye4ai_proxy.watermark.image.files import Picture, psnr
from dye4ai_proxy.watermark.image.regeneration import by_diffusion

KEY = Key(bytes(32))
PHOTO = Image.open(Path(matplotlib.get_data_path(), "sample_data/grace_hopper.jpg")).reduce(4)
BLOCKS = {"block_out_channels": (8,), "norm_num_groups": 4, "layers_per_block": 1}
UNET = BLOCKS | {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",)}


def run(*arguments):
    command = ["watermark", "image", *map(str, arguments)]
    return CliRunner().invoke(main, command, catch_exceptions=False)


def lines(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").stdout.splitlines()]


@pytest.fixture(autouse=True)
def folder(no_real_home, tmp_path, monkeypatch):
    home = Home.locate()
    home.create()
    home.dye_key_file.write_text("00" * 32)
    monkeypatch.chdir(tmp_path)
    PHOTO.save("photo.png")
    torch.manual_seed(0)


@pytest.mark.parametrize("scheme", ["dwt-dct-svd", "lsb"])
def test_a_mark_reads_the_same_in_every_lossless_form(scheme):
    assert "PSNR" in run("embed", "photo.png", "--out", "marked.png", "--scheme", scheme).stdout
    marked, turned = Image.open("marked.png"), Image.Exif()
    turned[0x0112] = 6
    forms = ["a.bmp", "b.tiff", "c.webp", "alpha.png", "turned.png"]
    for name in forms[:3]:
        marked.save(name, lossless=True)
    marked.convert("RGBA").save("alpha.png")
    marked.rotate(90, expand=True).save("turned.png", exif=turned)
    plain, *found = lines("detect", "photo.png", "marked.png", *forms, "--scheme", scheme)
    assert [one["log10_p"] for one in found] == [found[0]["log10_p"]] * 6
    assert (plain["detected"], found[0]["detected"]) == (False, True)
    assert not lines("detect", "marked.png", "--scheme", scheme, "--recipient", "x")[0]["detected"]
    assert psnr(np.asarray(PHOTO), np.asarray(marked)) > 35


@pytest.mark.parametrize("shade", [0, 128, 255])
def test_a_flat_image_takes_the_mark(shade):
    mark = image_mark("dwt-dct-svd", KEY)
    assert mark.detect(mark.embed(np.full((64, 70, 3), shade, np.uint8))).detected


def test_transparency_and_sixteen_bit_grey_are_read_as_they_look():
    grey, clear = PHOTO.convert("L"), PHOTO.copy()
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save("deep.png")
    assert (Picture.read(Path("deep.png")).pixels[..., 0] == np.asarray(grey)).all()
    clear.putalpha(grey)
    clear.save("clear.png")
    run("embed", "clear.png", "--out", "marked.png")
    assert Image.open("marked.png").getchannel("A").tobytes() == grey.tobytes()


def test_a_mark_that_its_format_destroys_is_not_written():
    assert "does not hold" in run("embed", "photo.png", "--out", "a.jpg", "--scheme", "lsb").stderr
    assert not Path("a.jpg").exists()


def test_bad_images_are_named_and_the_others_are_scored():
    Path("text.png").write_text("no image")
    Path("cut.png").write_bytes(Path("photo.png").read_bytes()[:5000])
    Image.new("1", (6000, 6000)).save("huge.png")
    Image.new("RGB", (8, 8)).save("tiny.png")
    text, cut, huge, tiny = lines("detect", "text.png", "cut.png", "huge.png", "tiny.png")
    assert "text.png is not an image" in text["error"]
    assert "cut.png is not an image" in cut["error"]
    assert "25 megapixels" in huge["error"]
    assert tiny["p_value"] == 1
    assert "Too small" in tiny["note"]


def test_a_frozen_networks_features_carry_a_mark():
    config = transformers.Dinov2Config(hidden_size=96, num_hidden_layers=1, num_attention_heads=2)
    network = transformers.Dinov2Model(config)
    # Untrained, it would look at its own class token and hardly at the image.
    for weight in (network.embeddings.cls_token, network.embeddings.position_embeddings):
        weight.data.zero_()
    network.save_pretrained("network")
    mark, grey = Features(KEY, "network"), np.full((112, 112, 3), (124, 116, 104), np.uint8)
    marked = mark.embed(grey)
    assert psnr(grey, marked) > 39.5
    assert mark.detect(marked).detected
    assert not mark.detect(grey).detected
    assert not Features(KEY.child("other"), "network").detect(marked).detected


def test_survival_says_what_is_lost():
    PHOTO.resize((64, 70)).save("photo.png")
    diffusers.AutoencoderKL(**BLOCKS, mid_block_add_attention=False).save_pretrained("vae")
    unet = diffusers.UNet2DModel(sample_size=32, add_attention=False, **UNET)
    diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()).save_pretrained("ddpm")
    found = lines("survival", "photo.png", "--scheme", "lsb", "--vae", "vae", "--diffusion", "ddpm")
    survives = {one["change"]: one["survives"] for one in found}
    assert survives["untouched"]
    assert not any(survives[change] for change in ("JPEG 50", "noise 5", "VAE", "diffusion"))


def test_a_latent_diffusion_model_redraws_an_image():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    vocabulary = {"<|startoftext|>": 0, "<|endoftext|>": 1}
    diffusers.StableDiffusionPipeline(
        diffusers.AutoencoderKL(**BLOCKS, mid_block_add_attention=False),
        transformers.CLIPTextModel(transformers.CLIPTextConfig(num_hidden_layers=1, **sizes)),
        transformers.CLIPTokenizer(vocabulary, [], model_max_length=8),
        diffusers.UNet2DConditionModel(64, mid_block_type=None, cross_attention_dim=8, **UNET),
        diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained("latent")
    pixels, redraw = np.asarray(PHOTO)[:60, :50], by_diffusion("latent")
    drawn = redraw(pixels)
    assert drawn.shape == pixels.shape
    assert (drawn == redraw(pixels)).all()
    assert (drawn != redraw(pixels[::-1])).any()
