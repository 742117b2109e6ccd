"""The one tap behind every listener.

It is shown copies, and nothing that a listener calls can raise or wait. So no fault here, or in
the ledger or scheduler, can delay, change or drop an employee's bytes.
"""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Concatenate

from dye4ai_proxy.campaign.auditor import Auditor
from dye4ai_proxy.campaign.scheduler import Scheduler
from dye4ai_proxy.config import Origin, within
from dye4ai_proxy.conversation import Exchange, Headers, Request, Response, Skip, Skipped
from dye4ai_proxy.dialects.base import estimate_tokens
from dye4ai_proxy.dialects.codings import MAX_INFLATED_BYTES
from dye4ai_proxy.errors import LedgerError
from dye4ai_proxy.gateway.screen import dialect_of, opening_of, screen
from dye4ai_proxy.gateway.tracker import Step, Tracker
from dye4ai_proxy.ledger import tallies
from dye4ai_proxy.logs import describe
from dye4ai_proxy.vendor.accounts import Account
from dye4ai_proxy.vendor.credentials import presented
from dye4ai_proxy.vendor.holds import Holds

log = logging.getLogger(__name__)


def fails_open[S, **P, T](
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[S, P], T | None]:
    """Turn a fault into one line of log. mitmproxy drops a chunk whose callback raises."""
    logged: set[str] = set()

    @wraps(method)
    def guarded(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return method(self, *args, **kwargs)
        except Exception as error:  # noqa: BLE001
            if (fault := describe(error)) not in logged:
                logged.add(fault)
                log.error("The tap failed, and traffic went on: %s", fault)
            return None

    return guarded


class Watch:
    """One exchange on a company account. A listener calls `close` however the exchange ends."""

    def __init__(self, request: Request, account: Account, holds: Holds, tracker: Tracker) -> None:
        self._request = request
        self._account = account
        self._holds = holds
        self._tracker = tracker
        self._step: Step | None = None
        self._head: tuple[int, Headers] | None = None
        self._body = bytearray()
        self._borrowed = 0

    def follow(self, step: Step) -> None:
        self._step = step
        self._borrow(len(self._request.body))

    @fails_open
    def respond(self, status: int, headers: Headers) -> None:
        self._head = status, headers
        self._holds.observe(self._account, status, headers)

    def relay(self, chunk: bytes) -> bytes:
        """Return `chunk`, whatever happens."""
        if self._step:
            self._copy(chunk)
        return chunk

    @fails_open
    def close(self) -> None:
        try:
            if self._step and self._head:
                response, answer_id = Response(*self._head, bytes(self._body)), None
                with suppress(Skipped):
                    answer_id = self._step.dialect.answer_id(response)
                self._end(Exchange(self._request, response, answer_id))
        finally:
            self._end(Skip.CUT)

    @fails_open
    def _copy(self, chunk: bytes) -> None:
        self._body += chunk
        if len(self._body) > MAX_INFLATED_BYTES:
            self._end(Skip.TOO_LARGE)
        else:
            self._borrow(len(chunk))

    def _borrow(self, size: int) -> None:
        self._borrowed += size
        if not self._tracker.borrow(size):
            self._end(Skip.TAP_FULL)

    def _end(self, ending: Exchange | Skip) -> None:
        if step := self._step:
            self._step, self._body = None, bytearray()
            self._tracker.borrow(-self._borrowed)
            self._tracker.end(step, ending)


class Tap:
    def __init__(self, auditor: Auditor, scheduler: Scheduler) -> None:
        self._auditor = auditor
        self._scheduler = scheduler
        self._settings = auditor.config.dye
        self.tracker = Tracker(self._settings.idle_seconds)
        self._tally: tallies.Tally = Counter()
        self._vendors: defaultdict[Origin, list[str]] = defaultdict(list)
        for name, vendor in auditor.config.vendors.items():
            self._vendors[vendor.url].append(name)

    def covers(self, origin: Origin) -> bool:
        return origin in self._vendors

    @fails_open
    def watch(
        self, origin: Origin, client: str, method: str, request: Request, *, whole: bool = True
    ) -> Watch | None:
        """Look at a request to a listed vendor. Its body is not `whole` if it was too large."""
        names = self._vendors[origin]
        accounts = (self._auditor.accounts[name].behind(request) for name in names)
        account = next(filter(None, accounts), None)
        vendor = account.vendor if account else names[0]
        self._tally[vendor, "total", "requests"] += 1
        holds = self._auditor.client.holds
        watch = Watch(request, account, holds, self.tracker) if account else None
        try:
            dialect = dialect_of(method, request)
            if not (account and watch):
                self._count_stranger(vendor, request)
                raise Skipped(Skip.KEY_NOT_ENROLLED)
            if (reason := self._scheduler.why_not(vendor)) and not self.tracker.notes_answers:
                raise Skipped(reason)
            if (excluded := self._settings.exclude_clients) and within(client, excluded):
                raise Skipped(Skip.EXCLUDED_CLIENT)
            opening = opening_of(dialect, request, whole=whole)
            if opening.parent:
                conversation, earlier = self.tracker.chain(vendor, opening.parent)
            elif estimate_tokens(opening.text) > self._settings.max_history_tokens:
                # No turn of it can ever be forked, so it is not worth naming or holding.
                raise Skipped(Skip.TOO_LONG)
            else:
                conversation, earlier = self._auditor.keys.conversation_id(vendor, opening.text), []
            watch.follow(self.tracker.begin(conversation, dialect, account, earlier))
        except Skipped as skip:
            self._tally[vendor, "unfollowed", skip.reason] += 1
        return watch

    @fails_open
    def count(self, origin: Origin, reason: Skip) -> None:
        """Count traffic to a listed vendor that never became a request."""
        if self.covers(origin):
            self._tally[self._vendors[origin][0], "unfollowed", reason] += 1

    async def sweep(self) -> None:
        """Hand each conversation that has ended to the planter."""
        for step in self.tracker.take_idle():
            self._scheduler.spawn(("fork", step.number), partial(self._fork, step))

    async def save_counts(self) -> None:
        if self._tally:
            tally, self._tally = self._tally, Counter()
            try:
                await self._auditor.ledger.write(tallies.add, tally)
            except LedgerError:
                # Fingerprints are left out: over a long outage they could grow without end.
                self._tally.update({k: n for k, n in tally.items() if k[1] != "unenrolled_keys"})
                raise

    async def _fork(self, step: Step) -> None:
        vendor = step.account.vendor
        outcome: tuple[str, tallies.Kind, str] = vendor, "skipped", Skip.TAP_FAULT
        try:
            if step.flaw:
                raise Skipped(step.flaw)
            thread = await asyncio.to_thread(screen, step.dialect, step.exchanges, self._settings)
            await self._scheduler.fork(step.account, thread, step.conversation)
            outcome = vendor, "total", "dyed"
        except Skipped as skip:
            outcome = vendor, "skipped", skip.reason
        finally:
            self._tally.update([outcome, (vendor, "total", "conversations")])
            self.tracker.release(step)

    def _count_stranger(self, vendor: str, request: Request) -> None:
        keys = set(presented(request, self._auditor.accounts[vendor].key_header).values())
        for name in [*map(self._auditor.keys.fingerprint, keys)] or ["none"]:
            self._tally[vendor, "unenrolled_keys", name] += 1
