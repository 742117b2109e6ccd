"""Watermarks for text, models and images. Importing this package loads no torch."""

from dye4ai_proxy.watermark.finding import Finding
from dye4ai_proxy.watermark.keyed import Key

__all__ = ["Finding", "Key"]
