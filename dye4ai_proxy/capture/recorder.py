"""While a capture runs, writes each answered conversation to it."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress

from dye4ai_proxy.capture.vault import Vault
from dye4ai_proxy.config import DyeSettings
from dye4ai_proxy.conversation import Skipped, Turn
from dye4ai_proxy.gateway.screen import screen
from dye4ai_proxy.gateway.tap import Tap
from dye4ai_proxy.gateway.tracker import Step


class Recorder:
    def __init__(self, vault: Vault, tap: Tap, settings: DyeSettings) -> None:
        self._vault = vault
        self._tap = tap
        self._settings = settings

    async def record(self) -> None:
        recording = False
        try:
            if answered := self._tap.tracker.take_answered():
                await asyncio.to_thread(self._vault.append, self._screened(answered))
            if self._vault.exists:
                recording = await asyncio.to_thread(self._vault.recording) is not None
        finally:
            self._tap.tracker.notes_answers = recording

    def _screened(self, steps: Sequence[Step]) -> Iterator[tuple[str, list[Turn]]]:
        """What may not be forked is not kept either."""
        for step in steps:
            with suppress(Skipped):
                yield step.conversation, screen(step.dialect, step.exchanges, self._settings).turns
