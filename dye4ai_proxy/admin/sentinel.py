"""Watches the ledger from the daemon: it has alerts raised, and carries events to each channel."""

import asyncio
import time
from collections import deque

from dye4ai_proxy.admin import alerts
from dye4ai_proxy.admin.channels import Channel, Undelivered, channels
from dye4ai_proxy.campaign.auditor import Auditor
from dye4ai_proxy.campaign.scheduler import Chore
from dye4ai_proxy.errors import ConfigError, LedgerDown, LedgerError
from dye4ai_proxy.ledger import Ledger, events
from dye4ai_proxy.ledger.events import Event

REVIEW_SECONDS = 60.0
"""Also how long the ledger may be down before that is news."""
HOLD_SECONDS = 120.0
LONGEST_RETRY_SECONDS = 300.0


class Sentinel:
    def __init__(self, auditor: Auditor) -> None:
        self._auditor = auditor
        self._period = min(REVIEW_SECONDS, auditor.config.alerts.blind_after_seconds)
        found = channels(auditor.config, auditor.home.keychain)
        self._couriers = [_Courier(channel, auditor.ledger) for channel in found]
        self._reviewed = 0
        self._review_at = 0.0
        self._failing_since: float | None = None
        self._alarmed = False

    @property
    def chores(self) -> list[Chore]:
        """One for each channel, so that one which hangs holds up no other."""
        return [self._watch, *(courier.deliver for courier in self._couriers)]

    async def _watch(self) -> None:
        ledger, now = self._auditor.ledger, time.monotonic()
        try:
            newest = await ledger.read(events.last_number)
            for courier in self._couriers:
                courier.newest = newest
            if newest != self._reviewed or now >= self._review_at or self._failing_since:
                await self._auditor.campaigns()
                await ledger.write(alerts.review, self._auditor.config)
                self._reviewed, self._review_at = newest, now + self._period
        except (LedgerError, ConfigError) as error:
            self._failing_since = self._failing_since or now
            lasting = now - self._failing_since >= self._period or not isinstance(error, LedgerDown)
            if lasting and not self._alarmed:
                self._alarm(
                    True, f"Traffic flows, but the audit is blind. {error.cause} {error.mend}"
                )
            raise
        self._failing_since = None
        if self._alarmed:
            self._alarm(False, "The ledger can be used again.")

    def _alarm(self, blind: bool, message: str) -> None:
        """This alert cannot go by way of the ledger."""
        self._alarmed = blind
        severity = "warning" if blind else "info"
        event = events.new("alert", time.time(), message, cause="ledger", severity=severity)
        for courier in self._couriers:
            courier.urgent.append(event)


class _Courier:
    """Tells one channel of each event, in order, and at least once."""

    def __init__(self, channel: Channel, ledger: Ledger) -> None:
        self._channel = channel
        self._ledger = ledger
        self.urgent: deque[Event] = deque(maxlen=100)
        self.newest = 0
        self._told = 0
        self._retry_at = 0.0
        self._retry_seconds = 1.0

    async def deliver(self) -> None:
        if time.monotonic() < self._retry_at:
            return
        try:
            while self.urgent:
                await asyncio.to_thread(self._channel.send, self.urgent[0])
                self.urgent.popleft()
            if self._told != (newest := self.newest) and await self._catch_up():
                self._told = newest
        except Undelivered:
            self._retry_at = time.monotonic() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)
            raise
        self._retry_seconds = 1.0

    async def _catch_up(self) -> bool:
        """Return whether nothing was left to tell."""
        name = self._channel.name
        due = await self._ledger.write(events.claim, name, HOLD_SECONDS)
        if not due:
            return due is not None
        told, deadline = due[0].number - 1, time.monotonic() + HOLD_SECONDS / 2
        try:
            for event in due:
                await asyncio.to_thread(self._channel.send, event)
                told = event.number
                if time.monotonic() > deadline:
                    break
        finally:
            await self._ledger.write(events.advance, name, told)
        return False
