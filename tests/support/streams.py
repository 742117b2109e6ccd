"""Scripted streams for the mock vendor, and a client that reads them raw."""

import json

from aiohttp import web

CHAT = "/v1/chat/completions"
TEXT = "né 雪 🦊 \u2028 \u0085 end"


def event(content=None, reason=None):
    chunk = {"choices": [{"delta": {"content": content}, "finish_reason": reason}]}
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\r\n\r\n".encode()


END = event(reason="stop") + b"data: [DONE]\r\n\r\n"
STREAM = event(TEXT) + END


def streams(vendor, *steps, status=200, headers=None):
    """Answer employees with these bytes, in order, and await any other step."""

    async def answer(request, record):
        if record.is_ours:
            return None
        fields = {"content-type": "text/event-stream", **(headers or {})}
        response = web.StreamResponse(status=status, headers=fields)
        await response.prepare(request)
        for step in steps:
            await (response.write(step) if isinstance(step, bytes) else step(request))
        return response

    vendor.override = answer


def raw(http, method="POST", path=CHAT, **options):
    with http.stream(method, path, **options) as response:
        return response, b"".join(response.iter_raw())
