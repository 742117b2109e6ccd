"""What the gateway would make of each exchange in a capture, under the default settings."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from dye4ai_proxy.capture.files import Broken, Entry
from dye4ai_proxy.config import DyeSettings
from dye4ai_proxy.conversation import Exchange, Skipped, Turn
from dye4ai_proxy.dialects.base import Thread
from dye4ai_proxy.gateway.screen import dialect_of, opening_of, screen
from dye4ai_proxy.gateway.tracker import MAX_HELD_BYTES


@dataclass
class Finding:
    index: int
    dialect: str | None = None
    model: str | None = None
    text: str | None = None
    pending_tool_call: bool = False
    dyeable: bool = False
    reason: str | None = None
    problem: str | None = None
    """What is wrong with the entry itself."""


def inspect(entries: Iterable[Entry | Broken]) -> Iterator[Finding]:
    chains = _Chains()
    for index, entry in enumerate(entries):
        finding = Finding(index)
        if isinstance(entry, Broken):
            finding.reason, finding.problem = "broken_entry", entry.why
        else:
            try:
                _judge(entry, finding, chains)
                finding.dyeable = True
            except Skipped as skip:
                finding.reason = skip.reason
        yield finding


def conversations(entries: Iterable[Entry | Broken]) -> list[list[Turn]]:
    """Return each conversation that could be forked, as it last stood."""
    chains, latest = _Chains(), {}
    for entry in entries:
        with suppress(Skipped):
            if isinstance(entry, Entry) and (turns := _judge(entry, Finding(0), chains).turns):
                latest[turns[0]] = turns
    return list(latest.values())


class _Chains:
    """The recent exchanges that a later one may continue by id."""

    def __init__(self) -> None:
        self._links: dict[str, tuple[str | None, Exchange]] = {}
        self._size = 0

    def add(self, answer_id: str, parent: str | None, exchange: Exchange) -> None:
        if answer_id not in self._links:
            self._links[answer_id] = parent, exchange
            self._size += exchange.size
        while self._size > MAX_HELD_BYTES:
            self._size -= self._links.pop(next(iter(self._links)))[1].size

    def up_to(self, answer_id: str | None) -> list[Exchange]:
        chain: dict[str, Exchange] = {}
        while answer_id in self._links and answer_id not in chain:
            parent, chain[answer_id] = self._links[answer_id]
            answer_id = parent
        return list(reversed(chain.values()))


def _judge(entry: Entry, finding: Finding, chains: _Chains) -> Thread:
    request, response = entry.exchange.request, entry.exchange.response
    dialect = dialect_of(entry.method, request)
    answer = dialect.read(response)
    finding.dialect = dialect.name
    finding.model = answer.model or dialect.requested_model(request)
    finding.text, finding.pending_tool_call = answer.text, answer.pending_tool_call
    parent = opening_of(dialect, request).parent
    chain = [*chains.up_to(parent), entry.exchange]
    with suppress(Skipped):
        if answer_id := dialect.answer_id(response):
            chains.add(answer_id, parent, entry.exchange)
    return screen(dialect, chain, DyeSettings())
