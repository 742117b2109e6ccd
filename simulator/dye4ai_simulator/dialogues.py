"""Dialogues from a file: a HAR, a mitmproxy dump, our own capture, or chat records in JSON."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import cycle, groupby
from pathlib import Path
from typing import Any, Literal

from dye4ai_proxy.capture import inspection, vault
from dye4ai_proxy.capture.files import read_capture
from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.dialects.shapes import text_of
from dye4ai_proxy.errors import InputError
from dye4ai_proxy.home import Home
from dye4ai_simulator.chat import Transcript

MAX_RECORDS_BYTES = 2**30

_ROLES: dict[str, Literal["user", "assistant"]] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model"), "assistant"),
}
_RECORDING = re.compile(rb'\s*\{\s*"log"\s*:|\d+:')
_BETWEEN_RECORDS = re.compile(r"\s*")


def built_in() -> list[Transcript]:
    """Return 200 short office dialogues, which a model wrote."""
    return read_dialogues(Path(__file__).with_name("dialogues.jsonl"))


def read_dialogues(path: Path) -> list[Transcript]:
    """Return dialogues whose turns alternate, from the user's to the assistant's."""
    with path.open("rb") as file:
        start = file.read(4096).removeprefix(codecs.BOM_UTF8)
    found: Iterable[Iterable[Turn]]
    if vault.SIGNATURE.match(start):
        found = vault.Vault(Home.locate()).read(path)
    elif _RECORDING.match(start) or path.suffix.lower() == ".har":
        found = inspection.conversations(read_capture(path))
    else:
        found = _records(path)
    if not (dialogues := [dialogue for turns in found if (dialogue := _alternating(turns))]):
        raise InputError(
            f"{path} holds no finished conversation with a question and its answer.",
            mend="Record more traffic. For a HAR or a dump, `dye4ai inspect` says what is amiss.",
        )
    return dialogues


def _alternating(turns: Iterable[Turn]) -> Transcript:
    said = (turn for turn in turns if turn.text.strip())
    joined = [
        Turn(role, "\n\n".join(turn.text for turn in run).encode(errors="replace").decode())
        for role, run in groupby(said, lambda turn: turn.role)
    ]
    joined = joined[1:] if joined and joined[0].role != "user" else joined
    return tuple(joined[: len(joined) // 2 * 2])


def _records(path: Path) -> Iterator[list[Turn]]:
    if path.stat().st_size > MAX_RECORDS_BYTES:
        raise InputError(f"{path} is over 1 GiB.", mend="Give a sample of its lines.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.", mend="Save it as UTF-8.") from None
    decoder, start = json.JSONDecoder(), 0
    while (gap := _BETWEEN_RECORDS.match(text, start)) and (start := gap.end()) < len(text):
        try:
            record, end = decoder.raw_decode(text, start)
            yield from _conversations(record)
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            raise InputError(
                f"{path}, line {text.count('\n', 0, start) + 1} is not a dialogue.",
                mend='Write each as {"messages": [{"role": "user", "content": "..."}, ...]}.',
            ) from None
        start = end


def _conversations(record: Any) -> Iterator[list[Turn]]:
    match record:
        case {"messages": [*messages]} | {"conversations": [*messages]}:
            yield _turns(messages)
        case {"instruction": str(instruction)}:
            for one in record.get("instances") or [record]:
                question = f"{instruction}\n\n{one.get('input') or ''}".strip()
                yield [Turn("user", question), Turn("assistant", one["output"].strip())]
        case [str(), *_]:
            roles = cycle((_ROLES["user"], _ROLES["assistant"]))
            yield [Turn(role, text.strip()) for role, text in zip(roles, record, strict=False)]
        case [{"role": _} | {"from": _}, *_]:
            yield _turns(record)
        case list():
            for one in record:
                yield from _conversations(one)
        case _:
            raise ValueError


def _turns(messages: Iterable[Any]) -> list[Turn]:
    named = (((one.get("role") or one["from"]).strip().lower(), one) for one in messages)
    return [
        Turn(_ROLES[role], text_of(one.get("content") or one.get("value")))
        for role, one in named
        if role in _ROLES
    ]
