"""Wire formats, one file each. They do no I/O, so the tap and the prober share them."""

from dye4ai_proxy.dialects.base import Dialect
from dye4ai_proxy.dialects.openai_chat import OpenAIChat

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (OpenAIChat(),)}


def recognise(path: str) -> Dialect | None:
    """Return the dialect of a POST to `path`, if that is a conversation."""
    return next((dialect for dialect in DIALECTS.values() if dialect.endpoint.search(path)), None)
