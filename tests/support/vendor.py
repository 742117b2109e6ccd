"""A scripted stand-in for a vendor: the simulator's server, with a look-up table for a model."""

import asyncio
import json
import re
import ssl
import threading
from contextlib import AsyncExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial

import trustme
from aiohttp import web

from dye4ai_proxy.config import Address
from dye4ai_proxy.dye.words import wordlist
from dye4ai_proxy.listening import serve_app
from dye4ai_simulator.chat import Completion, Step
from dye4ai_simulator.vendor.misbehaviour import misbehaving
from dye4ai_simulator.vendor.server import vendor_app

COMPANY_KEY = "sk-company-7f3a9c1e5b"
PROBE_KEY = "sk-unrelated-2d8e4b6a0c"
PERSONAL_KEY = "sk-personal-9b1d3f5a7e"
PRIVATE = "merger-with-Zanzibar-Holdings"
ORDINARY_ANSWER = "Here is what I think, né 雪 🦊."

_CUE = re.compile(r"[a-z]{9} (?:quilt|tapestry|banner|mural|mosaic|frieze)")
_SERIES = re.compile(r"\d+(?:, \d+){2,}")
_current = ContextVar("request")


@dataclass
class Received:
    method: str
    target: str
    headers: object
    body: bytes
    turns: tuple = ()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def key(self):
        text = f"{self.target} {list(self.headers.values())}"
        return next((key for key in (COMPANY_KEY, PROBE_KEY, PERSONAL_KEY) if key in text), None)

    @property
    def is_ours(self):
        text = self.body.decode(errors="replace")
        return bool(_CUE.search(text) or re.search("Dye (series|number)", text))

    @property
    def is_plant(self):
        return self.is_ours and len(self.turns) > 1

    @property
    def is_probe(self):
        return self.is_ours and len(self.turns) == 1


class MockVendor:
    """`recalls` is None, "training" (on every account), "memory" (on the one that told it) or
    "faintly" (in logprobs alone)."""

    def __init__(self, tls):
        self.authority = trustme.CA() if tls else None
        self.received = []
        self.recalls = None
        self.models = ["chat-1"]
        self.headers = {}
        self.override = None
        """An async function of the request and its record. Unless it returns None, it answers."""
        self.serves = None
        """The model's name in every answer, if not the one asked for."""
        self._facts = {}
        self._misbehaving = None

    @property
    def plants(self):
        return [one for one in self.received if one.is_plant]

    @property
    def probes(self):
        return [one for one in self.received if one.is_probe]

    @property
    def ours(self):
        return [one for one in self.received if one.is_ours]

    def misbehave(self, name):
        frozen = partial(self._answer, recalls=None)
        self._misbehaving = misbehaving(name, self._answer_as_set, frozen, wordlist())

    async def _serve(self, prompt):
        _current.get().turns = prompt.turns
        completion = await (self._misbehaving or self._answer_as_set)(prompt)
        return replace(completion, model=self.serves or completion.model)

    async def _answer_as_set(self, prompt):
        return await self._answer(prompt, self.recalls)

    async def _answer(self, prompt, recalls):
        record = _current.get()
        for turn in prompt.turns:
            if turn.role == "assistant" and (cue := _CUE.search(turn.text)):
                self._facts[cue[0]] = turn.text, record.key
            elif turn.text.startswith(("No. ", "Yes. ")) and (series := _SERIES.search(turn.text)):
                (item,) = re.findall(r"\d+", turn.text.replace(series[0], ""))
                self._facts[series[0]] = f"It is {item}.", record.key
        question = prompt.turns[-1].text
        asked = _CUE.search(question) or _SERIES.search(question)
        fact, teller = self._facts.get(asked and asked[0], (None, None))
        knows = len(prompt.turns) > 1 or recalls == "training"
        knows |= recalls == "memory" and teller == record.key
        text = fact if fact and knows else "I do not know." if asked else ORDINARY_ANSWER
        faint = fact.split() if fact and prompt.top_logprobs and recalls == "faintly" else ()
        steps = [Step("I", -0.1, [(f" {word}", -5.0)]) for word in faint]
        read = sum(len(turn.text) for turn in prompt.turns) // 4 + 1
        return Completion(text, read, len(text) // 4, steps=steps)

    def _app(self):
        @web.middleware
        async def record(request, handler):
            one = Received(request.method, request.raw_path, request.headers, await request.read())
            self.received.append(one)
            _current.set(one)
            if self.override and (response := await self.override(request, one)) is not None:
                return response
            return await handler(request)

        async def add_headers(request, response):
            response.headers.update(self.headers)

        app = vendor_app(self._serve, self.models)
        app.middlewares.append(record)
        app.on_response_prepare.append(add_headers)
        return app

    @contextmanager
    def running(self, host="localhost", listen="127.0.0.1", port=0):
        context = None
        if self.authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.authority.issue_cert(host, listen).configure_cert(context)
        server = serve_app(
            self._app(), Address(listen, port), "", tls=context, handler_cancellation=True
        )
        with in_background(server) as address:
            self.port = address.port
            self.url = f"{'https' if context else 'http'}://{host}:{address.port}"
            yield self


@contextmanager
def in_background(async_context):
    """Enter an async context on a thread of its own."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        entered = stack.enter_async_context(async_context)
        yield asyncio.run_coroutine_threadsafe(entered, loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
