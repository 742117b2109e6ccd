"""Follows a bounded sample of conversations, in memory alone, until each falls silent."""

import time
from dataclasses import dataclass, field

from dye4ai_proxy.conversation import Exchange, Skip, Skipped
from dye4ai_proxy.dialects.base import Dialect
from dye4ai_proxy.vendor.accounts import Account

MAX_CONVERSATIONS = 2000
MAX_HELD_BYTES = 64 * 2**20


@dataclass(eq=False, repr=False)
class Followed:
    id: str
    dialect: Dialect
    account: Account
    exchanges: list[Exchange] = field(default_factory=list)
    """The last exchange. Its request holds all the earlier turns."""
    flaw: Skip | None = None
    turn: int = 0
    in_flight: int = 0
    quiet_since: float | None = None
    """None while a request is in flight, and once the conversation has been handed on."""
    size: int = 0


class Tracker:
    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._followed: dict[str, Followed] = {}
        self._held_bytes = 0

    def __len__(self) -> int:
        return len(self._followed)

    def begin(self, conversation_id: str, dialect: Dialect, account: Account) -> Followed:
        """Note that a conversation has a request in flight, and so has not ended."""
        followed = self._followed.get(conversation_id)
        if followed is None:
            if len(self._followed) >= MAX_CONVERSATIONS or self._held_bytes >= MAX_HELD_BYTES:
                raise Skipped(Skip.TAP_FULL)
            followed = self._followed[conversation_id] = Followed(conversation_id, dialect, account)
        followed.dialect, followed.account, followed.quiet_since = dialect, account, None
        followed.turn += 1
        followed.in_flight += 1
        self._keep(followed, [], Skip.CUT)
        return followed

    def borrow(self, size: int) -> bool:
        """Count bytes that an exchange in flight holds, or gives back. Return whether they fit."""
        self._held_bytes += size
        # Those in flight may pass the limit, or a full tap could finish nothing.
        return self._held_bytes <= 2 * MAX_HELD_BYTES

    def end(self, followed: Followed, turn: int, ending: Exchange | Skip) -> None:
        if turn == followed.turn:
            if isinstance(ending, Skip):
                self._keep(followed, [], ending)
            else:
                self._keep(followed, [ending], None)
        followed.in_flight -= 1
        if not followed.in_flight:
            followed.quiet_since = time.monotonic()

    def take_idle(self) -> list[Followed]:
        """Hand on the conversations that have ended. Each stays counted until it is released."""
        deadline = time.monotonic() - self._idle_seconds
        idle = [
            followed
            for followed in self._followed.values()
            if followed.quiet_since is not None and followed.quiet_since <= deadline
        ]
        for followed in idle:
            followed.quiet_since = None
        return idle

    def release(self, followed: Followed, turn: int) -> None:
        """Forget a conversation, unless it has gone on since `turn`."""
        if followed.turn == turn:
            self._keep(followed, [], None)
            del self._followed[followed.id]

    def _keep(self, followed: Followed, exchanges: list[Exchange], flaw: Skip | None) -> None:
        size = sum(len(one.request.body) + len(one.response.body) for one in exchanges)
        self._held_bytes += size - followed.size
        followed.exchanges, followed.flaw, followed.size = exchanges, flaw, size
