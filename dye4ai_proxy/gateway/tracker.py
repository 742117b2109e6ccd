"""Follows a bounded sample of conversations, in memory alone, until each falls silent."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from dye4ai_proxy.conversation import Exchange, Skip, Skipped
from dye4ai_proxy.dialects.base import Dialect
from dye4ai_proxy.vendor.accounts import Account

MAX_CONVERSATIONS = 2000
MAX_HELD_BYTES = 64 * 2**20


class Step(NamedTuple):
    """A conversation as one of its requests found it, or left it."""

    conversation: str
    number: int
    dialect: Dialect
    account: Account
    exchanges: list[Exchange]
    """Only those that a fork needs: the last, and any that the last refers to by id."""
    flaw: Skip | None = None


@dataclass(repr=False)
class _Followed:
    last: Step
    in_flight: int = 0
    quiet_since: float | None = None
    """None while a request is in flight, and once the conversation has been handed on."""
    answer_ids: list[tuple[str, str]] = field(default_factory=list)
    size: int = 0


class Tracker:
    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._followed: dict[str, _Followed] = {}
        self._by_answer: dict[tuple[str, str], Step] = {}
        self._held_bytes = 0
        self._steps = 0
        self._answered: dict[str, Step] = {}
        self.notes_answers = False
        """Whether a capture runs, and so every conversation is wanted."""

    @property
    def held(self) -> tuple[int, int]:
        """The conversations and bytes in memory."""
        return len(self._followed), self._held_bytes

    def chain(self, vendor: str, answer_id: str) -> tuple[str, list[Exchange]]:
        """Return the conversation that an answer belongs to, and its exchanges up to there."""
        if not (step := self._by_answer.get((vendor, answer_id))):
            raise Skipped(Skip.SERVER_SIDE_STATE)
        place = [exchange.answer_id for exchange in step.exchanges].index(answer_id)
        return step.conversation, step.exchanges[: place + 1]

    def begin(
        self, conversation: str, dialect: Dialect, account: Account, earlier: list[Exchange]
    ) -> Step:
        """Note that a conversation has a request in flight, and so has not ended."""
        self._steps += 1
        step = Step(conversation, self._steps, dialect, account, earlier)
        if conversation not in self._followed:
            if len(self._followed) >= MAX_CONVERSATIONS or self._held_bytes >= MAX_HELD_BYTES:
                raise Skipped(Skip.TAP_FULL)
            self._followed[conversation] = _Followed(step)
        followed = self._followed[conversation]
        followed.in_flight += 1
        followed.quiet_since = None
        self._keep(followed, step)
        return step

    def borrow(self, size: int) -> bool:
        """Count bytes that an exchange in flight holds, or gives back. Return whether they fit."""
        self._held_bytes += size
        # Those in flight may pass the limit, or a full tap could finish nothing.
        return self._held_bytes <= 2 * MAX_HELD_BYTES

    def end(self, step: Step, ending: Exchange | Skip) -> None:
        followed = self._followed[step.conversation]
        if step.number == followed.last.number:
            if isinstance(ending, Skip):
                self._keep(followed, step._replace(flaw=ending))
            else:
                self._keep(followed, step._replace(exchanges=[*step.exchanges, ending]))
                if self.notes_answers:
                    self._answered[step.conversation] = followed.last
        followed.in_flight -= 1
        if not followed.in_flight:
            followed.quiet_since = time.monotonic()

    def take_answered(self) -> list[Step]:
        answered, self._answered = self._answered, {}
        return list(answered.values())

    def take_idle(self) -> list[Step]:
        """Hand on the conversations that have ended. Each stays counted until it is released."""
        deadline = time.monotonic() - self._idle_seconds
        idle = []
        for followed in self._followed.values():
            if followed.quiet_since is not None and followed.quiet_since <= deadline:
                followed.quiet_since = None
                idle.append(followed.last)
        return idle

    def release(self, step: Step) -> None:
        """Forget a conversation, unless it has gone on since `step`."""
        followed = self._followed.get(step.conversation)
        if followed and followed.last.number == step.number:
            self._keep(followed, step._replace(exchanges=[]))
            del self._followed[step.conversation]

    def _keep(self, followed: _Followed, step: Step) -> None:
        for key in followed.answer_ids:
            self._by_answer.pop(key, None)
        vendor = step.account.vendor
        followed.answer_ids = [(vendor, one.answer_id) for one in step.exchanges if one.answer_id]
        self._by_answer |= dict.fromkeys(followed.answer_ids, step)
        size = sum(exchange.size for exchange in step.exchanges)
        self._held_bytes += size - followed.size
        followed.last, followed.size = step, size
