"""Text into token ids, with no torch."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np
import tokenizers

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.keyed import Integers

MAX_CHARACTERS = 2_000_000
MIN_SCORED = 16
_FILE = "tokenizer.json"


class Tokenizer:
    def __init__(self, definition: str) -> None:
        """Take the content of a tokenizer.json."""
        self._backend = tokenizers.Tokenizer.from_str(definition)
        # Some files ask for these, and would have a detector score padding or half a text.
        self._backend.no_truncation()
        self._backend.no_padding()

    @classmethod
    def load(cls, name: str) -> Self:
        """Load a tokenizer from a folder, a file or the hub."""
        try:
            return cls(_locate(name).read_text("utf-8-sig"))
        except Exception as error:  # The hub and the Rust parser share no narrower base.
            raise InputError(
                f"Cannot load the tokenizer {name}: found no readable {_FILE} by that name.",
                mend=f"Name the model that wrote the text, on huggingface.co or as a folder. "
                f"Its tokenizer's save_pretrained() writes a {_FILE}.",
            ) from error

    def encode(self, text: str) -> Integers:
        return self.encode_all([text])[0]

    def encode_all(self, texts: Iterable[str]) -> list[Integers]:
        """Faster than one by one, and on every core."""
        found = self._backend.encode_batch_fast(list(map(plain, texts)), add_special_tokens=False)
        return [np.array(encoding.ids, np.int64) for encoding in found]

    def id_of(self, token: str) -> int | None:
        """Return a token's id, by its spelling in the vocabulary or else as decoded text."""
        if (known := self._backend.token_to_id(token)) is not None:
            return int(known)
        ids = self._backend.encode(token, add_special_tokens=False).ids
        return int(ids[0]) if len(ids) == 1 else None


def plain(text: str) -> str:
    """Return the text without the differences that saving a file makes."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The text has over {MAX_CHARACTERS:,} characters.", mend="Split it.")
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    lines = unicodedata.normalize("NFC", text).replace("\xa0", " ").split("\n")
    return "\n".join(map(str.rstrip, lines)).strip()


def _locate(name: str) -> Path:
    if (path := Path(name).expanduser()).exists():
        return path / _FILE if path.is_dir() else path
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(name, _FILE)
    return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, _FILE))
