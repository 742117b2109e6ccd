"""Signs that an answer came by some route other than a public model's weights."""

import re
from collections.abc import Iterable

from dye4ai_proxy.conversation import Flag, Headers

_CACHE_STATUSES = (
    "x-portkey-cache-status",
    "helicone-cache",
    "cf-aig-cache-status",
    "cf-cache-status",
    "x-cache-status",
    "x-cache",
    "x-openrouter-cache-status",
)
_CACHE_KEY = "x-litellm-cache-key"
_CITATION = re.compile(r"https?://\w|【\d[^】]{0,200}†")
_TUNED = re.compile(r"(^|/)ft:|:ft-|\.ft-|^tunedModels/|:custom-model[/-]")


def cache_headers(headers: Headers) -> dict[str, str]:
    """Return the headers that bear on caching. A cache's key may be made of the prompt."""
    kept = {name: headers[name][:200] for name in (*_CACHE_STATUSES, "age") if name in headers}
    return kept | ({_CACHE_KEY: ""} if _CACHE_KEY in headers else {})


def shows_cache(headers: Headers) -> bool:
    """Tell whether a response cache owns up to having answered. Silence proves nothing."""
    return (
        any("hit" in headers.get(name, "").lower() for name in _CACHE_STATUSES)
        or _CACHE_KEY in headers
        or re.match(r"[0.]*[1-9]", headers.get("age", "")) is not None
    )


def is_tuned(model: str) -> bool:
    """Tell whether a name is that of a customer's own fine-tuned model."""
    return _TUNED.search(model) is not None


def flags_of(
    text: str, marks: Iterable[Flag], headers: Headers, served_model: str, *, shown: bool
) -> tuple[Flag, ...]:
    """`marks` are those that the response's own structure held, such as a list of sources."""
    signs = {
        Flag.CACHE: shows_cache(headers),
        Flag.CITATION: _CITATION.search(text) is not None,
        Flag.TUNED: is_tuned(served_model),
        Flag.SHOWN: shown,
    }
    return tuple(sorted({*marks, *(flag for flag, seen in signs.items() if seen)}))
