"""Invisible marks in images. Only `features` and `regeneration` load torch."""

from dye4ai_proxy.watermark.image.pixels import LSB, DwtDctSvd, ImageMark
from dye4ai_proxy.watermark.keyed import Key

FEATURE_MODEL = "facebook/dinov2-small"


def image_mark(scheme: str, key: Key, network: str = FEATURE_MODEL) -> ImageMark:
    if scheme == "features":
        from dye4ai_proxy.watermark.image.features import Features

        return Features(key, network)
    return {"dwt-dct-svd": DwtDctSvd, "lsb": LSB}[scheme](key)
