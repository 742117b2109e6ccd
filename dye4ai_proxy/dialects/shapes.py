"""Small tools for the JSON shapes that the dialects have in common."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec

from dye4ai_proxy.conversation import Json, Skip, Skipped, Turn

TOP_LOGPROBS = 20


@contextmanager
def well_formed() -> Iterator[None]:
    """Readers assume the documented shape. This is the one place where any other is caught."""
    try:
        yield
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise Skipped(Skip.MALFORMED) from None


def refuse(reason: Skip, *signs: object) -> None:
    """Raise Skipped if any sign is present. An empty table, such as `{}`, switches a tool on."""
    if any(sign or sign == {} for sign in signs):
        raise Skipped(reason)


def pick[T](source: Mapping[str, T], *names: str) -> dict[str, T]:
    return {name: source[name] for name in names if source.get(name) is not None}


def without[T](source: Mapping[str, T], *names: str) -> dict[str, T]:
    return {name: value for name, value in source.items() if name not in names}


def total(usage: Mapping[str, int], *names: str) -> int:
    return sum(pick(usage, *names).values())


def ending(reason: str | None, known: Mapping[str, Skip | None]) -> Skip | None:
    return known.get(reason or "", Skip.UNKNOWN_ENDING)


def likeliest(
    places: Iterable[Json] | None, field: str = "top_logprobs", logprob: str = "logprob"
) -> list[Any]:
    rivals = (rival for place in places or () for rival in place.get(field) or ())
    return [(rival.get("token"), rival.get(logprob, 0)) for rival in rivals]


def as_messages(turns: Iterable[Turn]) -> list[dict[str, str]]:
    return [{"role": turn.role, "content": turn.text} for turn in turns]


def text_of(content: object) -> str:
    """Return the text of a message's content, be that a string, a part or a list of parts."""
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if isinstance(content, dict):
        return "" if content.get("thought") else content.get("text") or ""
    return content if isinstance(content, str) else ""


def whole_characters(text: str) -> str:
    """Join the surrogate pairs that a stream split between two events."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def opening_of(messages: Iterable[msgspec.Raw], content: str = "content") -> str:
    """Name a conversation by its first run of user turns, and decode no message after them.

    The system prompt is left out: some clients write the time into it.
    """
    texts: list[str] = []
    for raw in messages:
        message = skim(raw, dict)
        role = message.get("role") or ("user" if content == "parts" else None)
        if role == "user":
            texts.append(text_of(message.get(content)))
        elif texts and role not in ("system", "developer"):
            break
    return "\0".join(texts)


def skim[T](body: bytes | msgspec.Raw, shape: type[T]) -> T:
    """Decode the fields of `shape`, and step over the rest of a body without building it."""
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError:
        # Half a surrogate pair is valid to JavaScript clients and to vendors, but not to msgspec.
        text = json.dumps(json.loads(bytes(body)), ensure_ascii=False)
        return msgspec.json.decode(text.encode(errors="replace"), type=shape)
