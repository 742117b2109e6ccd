"""Requests as clients send them, and what a gateway spends on them."""

import asyncio
import json
import random
import time
from contextlib import asynccontextmanager
from itertools import count, cycle
from typing import NamedTuple

import aiohttp

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.dialects import DIALECTS
from dye4ai_simulator.dialogues import built_in
from rig.vendor import stream

CONVERSATIONS = 50
"""Few enough that the tap has room to follow every one, which is its dearest case."""


class Cost(NamedTuple):
    cpu: float
    """Seconds for each request, or chunk."""
    rate: float
    waits: list[float]


def requests(size, dialect="openai-chat", turn_size=1000):
    """Return the path, and the body of each conversation."""
    chance, thread = random.Random(size), DIALECTS[dialect].fresh(None, "chat-1")
    prose = "\n".join(f'"{turn.text}"' for dialogue in built_in() for turn in dialogue)
    prose *= 2 + turn_size // len(prose)
    bodies = []
    for number in range(CONVERSATIONS):
        starts = chance.sample(range(len(prose) - turn_size), size // turn_size)
        texts = [f"{size} {number} {prose[start : start + turn_size]}" for start in starts]
        bodies.append(
            thread.request(list(map(Turn, cycle(["user", "assistant"]), texts)), 256).body
        )
    return thread.target, bodies


def paced(chunks, milliseconds, number=0):
    message = {
        "role": "user",
        "content": f"paced-{chunks}-{milliseconds} {number} " + "word " * 400,
    }
    return json.dumps({"model": "chat-1", "stream": True, "messages": [message]}).encode()


@asynccontextmanager
async def client(gateway, *, reconnects=False):
    connector = aiohttp.TCPConnector(limit=0, force_close=reconnects)
    options, timeout = gateway.options, aiohttp.ClientTimeout(total=600)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        yield lambda path, body: session.post(gateway.url + path, data=body, **options)


async def exchange(gateway, path, bodies, *, seconds=None, total=None, clients=8, reconnects=False):
    waits, numbers, next_body = [], count(), cycle(bodies) if type(bodies) is list else bodies

    async def send():
        started = time.perf_counter()
        async with post(path, next(next_body)) as reply:
            if b"An ordinary answer" not in (said := await reply.read()):
                raise RuntimeError(f"{gateway.url} answered {reply.status}: {said[:300]}")
        return time.perf_counter() - started

    async def keep_sending():
        while next(numbers) < total if total else time.perf_counter() < started + seconds:
            waits.append(await send())

    async with client(gateway, reconnects=reconnects) as post:
        await asyncio.gather(*(send() for _ in range(clients)))
        cpu, started = gateway.cpu(), time.perf_counter()
        await asyncio.gather(*(keep_sending() for _ in range(clients)))
        rate = len(waits) / (time.perf_counter() - started)
        return Cost((gateway.cpu() - cpu) / len(waits), rate, waits)


async def streams(
    gateway, number, chunks, milliseconds, *, over, connected=True, all_open=lambda: None
):
    """Its waits are those for each stream's first event. The streams start `over` some seconds."""
    expected, waits, ended = b"".join(stream(chunks)), [], []

    async def read(place, body):
        await asyncio.sleep(over * place / number)
        started = time.perf_counter()
        async with post("/v1/chat/completions", body) as reply:
            said = await reply.content.readany()
            waits.append(time.perf_counter() - started)
            if len(waits) == number and not ended:
                all_open()
            said += await reply.read()
        ended.append(place)
        if not (b"[DONE]" in said if gateway.translates else said == expected):
            raise RuntimeError(f"{gateway.url} spoilt a stream: {said[:300]}")

    async def connect():
        async with post("/v1/chat/completions", paced(4, 10)) as reply:
            await reply.read()

    async with client(gateway) as post:
        await asyncio.gather(*(connect() for _ in range(number * connected)))
        cpu, started = gateway.cpu(), time.perf_counter()
        await asyncio.gather(*(read(n, paced(chunks, milliseconds, n)) for n in range(number)))
        relayed = number * len(stream(chunks))
        return Cost(
            (gateway.cpu() - cpu) / relayed, relayed / (time.perf_counter() - started), waits
        )
