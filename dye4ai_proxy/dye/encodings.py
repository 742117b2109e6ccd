"""Ways to write the paper's 16-bit items, and to find them again in an answer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Literal, Protocol

from dye4ai_proxy.verdict.exact import words_of

ITEM_RANGE = 2**16

type EncodingName = Literal["decimal", "hex", "octal", "binary", "words"]


class Encoding(Protocol):
    def write(self, item: int) -> str: ...

    def read(self, text: str) -> Iterator[int]:
        """Yield the items in `text`, in order."""


@dataclass(frozen=True)
class Digits:
    base: int
    spec: str
    pattern: str

    def write(self, item: int) -> str:
        return format(item, self.spec)

    def read(self, text: str) -> Iterator[int]:
        for digits in self._regex.finditer(text):
            if (item := int(digits[0].replace(",", ""), self.base)) < ITEM_RANGE:
                yield item

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{self.pattern})\b", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class WordPairs:
    """Two words an item, one for each byte."""

    words: Sequence[str]

    def write(self, item: int) -> str:
        return "-".join(self.words[byte] for byte in item.to_bytes(2))

    def read(self, text: str) -> Iterator[int]:
        values = {word: byte for byte, word in enumerate(self.words)}
        found = bytes(values[word] for word in words_of(text) if word in values)
        return (int.from_bytes(pair) for pair in batched(found, 2, strict=False) if len(pair) == 2)


DIGITS = {
    "decimal": Digits(10, "d", r"\d{1,2},\d{3}|\d{1,5}"),
    "hex": Digits(16, "#06x", r"0x[0-9a-f]{1,4}"),
    "octal": Digits(8, "#o", r"0o[0-7]{1,6}"),
    "binary": Digits(2, "#018b", r"0b[01]{1,16}"),
}
