"""Wordings: one-line texts with {placeholders}, built in or from a user's TOML file."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

from dye4ai_proxy.errors import InputError

type Wordings = dict[str, tuple[str, ...]]

MAX_WORDINGS = 1000
MAX_LENGTH = 2000

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def fill(wording: str, **values: str) -> str:
    """Replace placeholders in one pass. Any other brace stays text."""
    return _PLACEHOLDER.sub(lambda match: values[match[1]], wording)


@cache
def built_in(style: str) -> Wordings:
    kinds = tomllib.loads(files(__package__).joinpath(f"{style}.toml").read_text("utf-8"))
    return {kind: tuple(texts) for kind, texts in kinds.items()}


def wordings_for(style: str, custom: Mapping[str, object]) -> Wordings:
    """Return a style's wordings, with the user's in place of the built-in ones of their kind.

    A custom wording may use the placeholders that its kind's built-in wordings use, and must use
    those that all of them use. That keeps the secret out of every question.
    """
    wordings = dict(built_in(style))
    for kind, texts in custom.items():
        if kind not in wordings:
            raise InputError(
                f"The {style} style has no wordings called {kind!r}.",
                mend=f"Use these names in the wordings file: {', '.join(wordings)}.",
            )
        wordings[kind] = _checked(kind, texts, wordings[kind])
    return wordings


def _checked(kind: str, texts: object, models: Sequence[str]) -> tuple[str, ...]:
    if not (
        isinstance(texts, list)
        and 0 < len(texts) <= MAX_WORDINGS
        and all(isinstance(text, str) and len(text) <= MAX_LENGTH for text in texts)
    ):
        raise InputError(
            f"{kind} must list 1 to {MAX_WORDINGS} texts of up to {MAX_LENGTH} characters.",
            mend=f'Write it as {kind} = ["{models[0]}"].',
        )
    used = [set(_PLACEHOLDER.findall(model)) for model in models]
    required, allowed = set.intersection(*used), set.union(*used)
    for place, text in enumerate(texts, start=1):
        found = set(_PLACEHOLDER.findall(text))
        if not required <= found <= allowed:
            fault, names = (
                ("lacks", required - found) if found <= allowed else ("uses", found - allowed)
            )
            raise InputError(
                f"Wording {place} of {kind} {fault} {{{min(names)}}}.",
                mend=f'Follow this one: "{models[0]}"',
            )
    return tuple(text.strip() for text in texts)
