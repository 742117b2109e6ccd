"""Serves a wrapped model over HTTP."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Annotated

import msgspec
from aiohttp import web

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.distillation.answers import Answer

MAX_REQUEST_BYTES = 2**20
MAX_INPUTS = 64


class _Request(msgspec.Struct):
    inputs: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_INPUTS)]


def model_app(answer: Callable[[Sequence[str]], list[Answer]]) -> web.Application:
    # A tokenizer cannot be shared between threads, and one batch fills the processor anyway.
    turn = asyncio.Lock()

    async def answers(request: web.Request) -> web.Response:
        try:
            inputs = msgspec.json.decode(await request.read(), type=_Request).inputs
        except (ValueError, RecursionError) as error:
            return _refusal(f'Send {{"inputs": ["...", ...]}}: {error}')
        try:
            async with turn:
                found = await asyncio.to_thread(answer, inputs)
        except InputError as error:
            return _refusal(error.cause)
        return web.json_response(body=msgspec.json.encode({"answers": found}))

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_post("/v1/answers", answers)
    app.router.add_get("/healthz", health)
    return app


def _refusal(cause: str) -> web.Response:
    return web.json_response({"error": cause}, status=400)
