"""Marks in text. Only `processors` and `writer` load torch."""

from collections.abc import Callable

from dye4ai_proxy.watermark.text.christ import Christ
from dye4ai_proxy.watermark.text.kuditipudi import Kuditipudi, KuditipudiITS
from dye4ai_proxy.watermark.text.tokens import Tokenizer
from dye4ai_proxy.watermark.text.windowed import KGW, Gumbel, Unigram

type Scheme = Unigram | KGW | Gumbel | Christ | Kuditipudi

SCHEMES: dict[str, Callable[..., Scheme]] = {
    "unigram": Unigram,
    "kgw": KGW,
    "gumbel": Gumbel,
    "christ": Christ,
    "kuditipudi": Kuditipudi,
    "kuditipudi-its": KuditipudiITS,
}

__all__ = [
    "KGW",
    "SCHEMES",
    "Christ",
    "Gumbel",
    "Kuditipudi",
    "KuditipudiITS",
    "Scheme",
    "Tokenizer",
    "Unigram",
]
