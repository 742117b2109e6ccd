"""The public word list, and invented names."""

from functools import cache
from importlib.resources import files

from dye4ai_proxy.dye.draw import Draw

_ONSETS = "bdfgklmnprstvz"
_VOWELS = "aeiou"
_CODAS = "klmnrs"


@cache
def wordlist() -> tuple[str, ...]:
    """Return 1,024 common nouns, none of which stands in a built-in wording."""
    return _read("words.txt")


@cache
def plain_words() -> tuple[str, ...]:
    """Return the 768 that are left without those that PII filters take for names or dates."""
    return tuple(sorted(set(wordlist()).difference(_read("namelike.txt"))))


def invented_name(draw: Draw) -> str:
    """Return one of 144 million nine-letter names, in lower case, which PII filters let pass."""
    syllables = (draw.choice(_ONSETS) + draw.choice(_VOWELS) for _ in range(4))
    return "".join(syllables) + draw.choice(_CODAS)


def _read(name: str) -> tuple[str, ...]:
    return tuple(files(__package__).joinpath(name).read_text("ascii").split())
