"""OpenAI's Responses API, over HTTP."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import msgspec

from dye4ai_proxy.conversation import Answer, Exchange, Flag, Json, Response, Skip, Turn
from dye4ai_proxy.dialects.base import Dialect, Opening, Thread
from dye4ai_proxy.dialects.codings import inflate
from dye4ai_proxy.dialects.framing import is_json, server_sent_events, whole_json
from dye4ai_proxy.dialects.openai_chat import SEARCHING_MODEL
from dye4ai_proxy.dialects.shapes import (
    TOP_LOGPROBS,
    as_messages,
    ending,
    likeliest,
    opening_of,
    pick,
    refuse,
    skim,
    text_of,
    well_formed,
    without,
)

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_INCOMPLETE = {"max_output_tokens": Skip.TRUNCATED, "content_filter": Skip.BLOCKED}
_CLIENT_TOOLS = {
    "function",
    "custom",
    "namespace",
    "local_shell",
    "apply_patch",
    "computer",
    "computer_use_preview",
}
_CLIENT_CALLS = {
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "apply_patch_call",
    "shell_call",
}
_TOOL_LISTS = {"additional_tools", "tool_search_call", "tool_search_output"}
_REPEATABLE = {"message", "reasoning", "compaction"} | {
    call + suffix for call in _CLIENT_CALLS for suffix in ("", "_output")
}


class _Skimmed(msgspec.Struct):
    input: str | list[msgspec.Raw] | None = None
    previous_response_id: str | None = None


class _Named(msgspec.Struct):
    id: str | None = None
    response: _Named | None = None


class OpenAIResponses(Dialect):
    name = "openai-responses"
    endpoint = re.compile(r"/responses/?$")
    default_path = "/v1/responses"
    fork_headers = ("openai-organization", "openai-project")
    optional_fields = ("store",)
    logprob_fields: ClassVar[Json] = {
        "include": ["message.output_text.logprobs"],
        "top_logprobs": TOP_LOGPROBS,
    }
    history_field = "input"

    def answer_id(self, response: Response) -> str | None:
        with well_formed():
            body = inflate(response)
            first = body if is_json(body) else next(server_sent_events(body), (b"", b"{}"))[1]
            named = skim(first, _Named)
            return (named.response or named).id

    def _refuse_model(self, model: str) -> None:
        refuse(Skip.VENDOR_TOOLS, SEARCHING_MODEL.search(model))

    def _opening(self, body: bytes) -> Opening:
        request = skim(body, _Skimmed)
        items = request.input or ""
        text = items if isinstance(items, str) else opening_of(items)
        return Opening(text, request.previous_response_id)

    def _read(self, body: bytes, answer: Answer) -> None:
        response = whole_json(body) if is_json(body) else _replay(body)
        refuse(Skip.ERROR, response.get("error") or None, response.get("status") == "failed")
        output = response["output"] or []
        parts = [part for item in output if _kind(item) == "message" for part in item["content"]]
        usage = response.get("usage") or {}
        answer.model, answer.id = response.get("model"), response.get("id")
        answer.input_tokens = usage.get("input_tokens")
        answer.output_tokens = usage.get("output_tokens")
        answer.text = text_of([part for part in parts if part["type"] == "output_text"])
        answer.likeliest = [pair for part in parts for pair in likeliest(part.get("logprobs"))]
        answer.echo = output
        answered = {item.get("call_id") for item in output if _kind(item).endswith("_output")}
        for item in output:
            if _awaits_client(item, answered):
                answer.pending_tool_call = True
            elif _kind(item).endswith("_call"):
                answer.flags.add(Flag.TOOL)
        if any(part.get("annotations") for part in parts):
            answer.flags.add(Flag.CITATION)
        if any(part["type"] == "refusal" for part in parts):
            answer.flaw = Skip.BLOCKED
        elif response.get("status") == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            answer.flaw = ending(reason, _INCOMPLETE)
        elif response.get("status") not in ("queued", "in_progress"):
            answer.flaw = ending(response.get("status"), {"completed": None})

    def _history(self, body: Json, answer: Answer, earlier: Sequence[Exchange]) -> Json:
        # The chain that we watched is written out, so that a fork points at no stored response.
        chain = [(json.loads(inflate(one.request)), self.read(one.response)) for one in earlier]
        chain.append((body, answer))
        items = [item for request, reply in chain for item in (*_input(request), *reply.echo)]
        refuse(
            Skip.SERVER_SIDE_STATE,
            chain[0][0].get("previous_response_id"),
            any(reply.text is None or reply.flaw is Skip.CUT for _, reply in chain),
            any(request.get("conversation") or request.get("prompt") for request, _ in chain),
            any(_kind(item) == "item_reference" for item in items),
        )
        offered = [tool for holder in (body, *items) for tool in holder.get("tools") or ()]
        refuse(
            Skip.VENDOR_TOOLS,
            not all(map(_client_runs, offered)),
            body.get("plugins"),
            any(reply.flags for _, reply in chain),
        )
        refuse(Skip.UNKNOWN_CONTENT, not set(map(_kind, items)) <= _REPEATABLE | _TOOL_LISTS)
        # Unless it was stored, a reasoning item without its content points at nothing.
        lost = body.get("store") is False and any(
            _kind(item) == "reasoning" and not item.get("encrypted_content") for item in items
        )
        if lost or any(_kind(item) in _TOOL_LISTS for item in items):
            items = _unbound(items)
        fork = pick(body, "model", "instructions", "store", "storage_routing", "provider")
        if body.get("tools") and any(_kind(item) in _CLIENT_CALLS for item in items):
            fork |= {"tools": body["tools"], "tool_choice": "none"}
        return fork | {"input": items}

    def _blank(self, model: str) -> Json:
        return {"model": model, "input": []}

    def compose(
        self, thread: Thread, turns: Sequence[Turn], cap: int, refused: Collection[str]
    ) -> Json:
        added = as_messages(turns)
        body = without(thread.body, *refused)
        return body | {"input": body["input"] + added, "max_output_tokens": cap}


def _replay(stream: bytes) -> Json:
    """Return the response that a stream builds."""
    response: Json = {}
    items: list[Json] = []
    deltas: list[str] = []
    for event in server_sent_events(stream):
        if event.data.startswith(b"[DONE]"):
            break
        data = json.loads(event.data)
        kind = data.get("type") or event.name.decode()
        refuse(Skip.ERROR, kind in ("error", "response.error"), data.get("error") or None)
        response = data.get("response") or response
        if kind == "response.output_item.done":
            items.append(data["item"])
        elif kind == "response.output_text.delta":
            deltas.append(data["delta"])
        elif kind in _LAST_EVENTS:
            # Some servers leave the last event's output empty, or without its encrypted content.
            output = response.get("output") or []
            return response | {"output": items if len(items) >= len(output) else output}
    so_far = {"type": "message", "content": [{"type": "output_text", "text": "".join(deltas)}]}
    return response | {"status": "in_progress", "output": [so_far]}


def _input(request: Json) -> list[Any]:
    items = request.get("input") or []
    return [{"role": "user", "content": items}] if isinstance(items, str) else list(items)


def _kind(item: Json) -> str:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def _awaits_client(item: Json, answered: Collection[str]) -> bool:
    kind = _kind(item)
    if kind == "shell_call":
        return item.get("call_id") not in answered
    by_client = kind.endswith("_call") and item.get("execution") == "client"
    return by_client or kind in _CLIENT_CALLS or kind == "mcp_approval_request"


def _client_runs(tool: Json) -> bool:
    if tool.get("type") == "shell":
        return bool((tool.get("environment") or {}).get("type", "local") == "local")
    return tool.get("type") in _CLIENT_TOOLS or tool.get("execution") == "client"


def _unbound(items: list[Json]) -> list[Json]:
    """Drop reasoning and tool lists, and the ids by which other items would demand them."""
    kept = (item for item in items if _kind(item) not in {"reasoning", *_TOOL_LISTS})
    return [
        pick(item, "role", "phase") | {"content": text_of(item["content"])}
        if item.get("role") == "assistant"
        else without(item, "id")
        for item in kept
    ]
