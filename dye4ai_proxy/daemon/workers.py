"""Further workers, which share the first one's ports.

Each is a child that reads its settings from a pipe, a line for each reload, and answers with a
line once they hold. So all run under the same settings, and none outlives the first.
"""

import asyncio
import json
import logging
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from dye4ai_proxy.config import MAX_TOML_BYTES
from dye4ai_proxy.errors import Dye4AIError

type Settings = dict[str, Any]

RESTART_SECONDS = 1.0

log = logging.getLogger(__name__)


class Workers:
    def __init__(self, settings: Settings, *, json_logs: bool) -> None:
        self._settings = settings
        self._command = ["-P", "-m", "dye4ai_proxy", "serve", "--worker"]
        self._command += ["--json-logs"] * json_logs
        self._children: set[Process] = set()
        self._keepers: list[asyncio.Task[None]] = []
        self._turn = asyncio.Lock()

    async def start(self, count: int) -> None:
        children = await asyncio.gather(*(self._spawn() for _ in range(count)))
        if any(child.returncode is not None for child in children):
            raise Dye4AIError("A worker did not start.", mend="Its error stands above.")
        self._keepers = [asyncio.create_task(self._keep(child)) for child in children]

    async def reload(self, settings: Settings) -> None:
        async with self._turn:
            self._settings = settings
            await asyncio.gather(*map(self._tell, self._children))

    async def drain(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        for child in self._children:
            with suppress(ProcessLookupError):
                child.terminate()
        await asyncio.gather(*(child.wait() for child in self._children))

    async def _keep(self, child: Process) -> None:
        while True:
            log.error("A worker ended with status %d. Starting another.", await child.wait())
            self._children.remove(child)
            await asyncio.sleep(RESTART_SECONDS)
            async with self._turn:
                child = await self._spawn()

    async def _spawn(self) -> Process:
        # In a session of its own, a terminal's Ctrl-C reaches it only through us.
        child = await asyncio.create_subprocess_exec(
            sys.executable, *self._command, stdin=PIPE, stdout=PIPE, start_new_session=True
        )
        self._children.add(child)
        await self._tell(child)
        return child

    async def _tell(self, child: Process) -> None:
        if child.stdin and child.stdout and not child.stdin.is_closing():
            child.stdin.write(json.dumps(self._settings).encode() + b"\n")
            if not await child.stdout.readline():
                await child.wait()


async def orders() -> AsyncIterator[Settings]:
    """In a child: yield each of the settings that it is sent. Asking for the next confirms one."""
    reader = asyncio.StreamReader(8 * MAX_TOML_BYTES)
    loop = asyncio.get_running_loop()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    async for line in reader:
        yield json.loads(line)
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), b"\n")
    # The first worker was killed, and its successor needs the ports.
    os._exit(1)
