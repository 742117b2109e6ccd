"""OpenAI's Chat Completions, as Azure and compatible servers also speak it."""

import json
import re
from collections.abc import Collection, Sequence
from typing import ClassVar
from urllib.parse import unquote

from dye4ai_proxy.conversation import Answer, Exchange, Flag, Json, Skip, Turn
from dye4ai_proxy.dialects.base import Dialect, Thread
from dye4ai_proxy.dialects.framing import is_json, server_sent_events, whole_json
from dye4ai_proxy.dialects.shapes import (
    TOP_LOGPROBS,
    as_messages,
    ending,
    likeliest,
    pick,
    refuse,
    text_of,
    whole_characters,
    without,
)

_ENDINGS = {
    "stop": None,
    "eos": None,
    "length": Skip.TRUNCATED,
    "model_length": Skip.TRUNCATED,
    "tool_calls": Skip.PENDING_TOOL_CALL,
    "function_call": Skip.PENDING_TOOL_CALL,
    "content_filter": Skip.BLOCKED,
}
_ROLES = {"system", "developer", "user", "assistant", "tool", "function"}
_TOOL_SWITCHES = (
    "web_search_options",
    "search_parameters",
    "enable_search",
    "data_sources",
    "mcp_servers",
    "plugins",
    "compound_custom",
)
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-|chatgpt-|o\d)")

SEARCHING_MODEL = re.compile(r"-(re)?search(-|$)|:online$|(^|/)(sonar|compound)\b")


class OpenAIChat(Dialect):
    name = "openai-chat"
    endpoint = re.compile(r"/chat/completions/?$")
    default_path = "/v1/chat/completions"
    fork_headers = ("openai-organization", "openai-project")
    optional_fields = ("max_tokens", "max_completion_tokens", "tool_choice")
    logprob_fields: ClassVar[Json] = {"logprobs": True, "top_logprobs": TOP_LOGPROBS}

    def _refuse_model(self, model: str) -> None:
        refuse(Skip.VENDOR_TOOLS, SEARCHING_MODEL.search(model))

    def _model(self, path: str, body: Json) -> str | None:
        deployment = re.search(r"/deployments/([^/]+)/", path)
        return super()._model(path, body) or (unquote(deployment[1]) if deployment else None)

    def _read(self, body: bytes, answer: Answer) -> None:
        chunks, done = _chunks(body)
        text, reasoning = [], []
        reason, refused = None, False
        for chunk in chunks:
            refuse(Skip.ERROR, chunk.get("error") or None, chunk.get("object") == "error")
            answer.model = chunk.get("model") or answer.model
            answer.id = chunk.get("id") or answer.id
            if usage := chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"):
                answer.input_tokens = usage.get("prompt_tokens")
                answer.output_tokens = usage.get("completion_tokens")
            for choice in chunk.get("choices") or ():
                if choice.get("index"):
                    continue
                reason = choice.get("finish_reason") or reason
                refuse(Skip.ERROR, choice.get("error") or None, reason == "error")
                message = choice.get("delta") or choice.get("message") or {}
                text.append(text_of(message.get("content")))
                reasoning.append(message.get("reasoning_content") or "")
                answer.likeliest += likeliest((choice.get("logprobs") or {}).get("content"))
                refused |= bool(message.get("refusal"))
                answer.pending_tool_call |= _calls_tool(message)
                answer.flags |= _flags(chunk, message)
        answer.text = whole_characters("".join(text))
        answer.echo = [{"role": "assistant", "content": answer.text}]
        if any(reasoning):
            answer.echo[0]["reasoning_content"] = whole_characters("".join(reasoning))
        if done and reason:
            answer.flaw = Skip.BLOCKED if refused else ending(reason, _ENDINGS)

    def _history(self, body: Json, answer: Answer, earlier: Sequence[Exchange]) -> Json:
        refuse(
            Skip.VENDOR_TOOLS,
            *pick(body, *_TOOL_SWITCHES).values(),
            any(tool.get("type") not in ("function", "custom") for tool in body.get("tools") or ()),
            Flag.TOOL in answer.flags,
        )
        messages = [_anonymous(message) for message in body["messages"]]
        refuse(Skip.UNKNOWN_CONTENT, any(message["role"] not in _ROLES for message in messages))
        refuse(Skip.SERVER_SIDE_STATE, *(message.get("audio") for message in messages))
        # `provider` tells a router which vendors may see the text, so a fork must obey it too.
        fork = pick(body, "model", "store", "provider") | {"messages": messages + answer.echo}
        if any(map(_calls_tool, messages)):
            if body.get("tools"):
                fork |= {"tools": body["tools"], "tool_choice": "none"}
            elif body.get("functions"):
                fork |= {"functions": body["functions"], "function_call": "none"}
        return fork

    def compose(
        self, thread: Thread, turns: Sequence[Turn], cap: int, refused: Collection[str]
    ) -> Json:
        history = thread.body["messages"]
        added = as_messages(turns)
        if any("reasoning_content" in message for message in history):
            # DeepSeek, while thinking, wants this field on every assistant turn.
            added = [
                m | {"reasoning_content": ""} if m["role"] == "assistant" else m for m in added
            ]
        # OpenAI's reasoning models refuse the old name, and some other servers ignore the new.
        names = ["max_tokens", "max_completion_tokens"]
        if _OPENAI_MODEL.match(thread.model):
            names.reverse()
        cap_field = names[1] if names[0] in refused else names[0]
        body = {**thread.body, "messages": history + added, cap_field: cap}
        if "tool_choice" in refused:
            body = without(body, "tools", "tool_choice")
        return body


def _chunks(body: bytes) -> tuple[list[Json], bool]:
    """Return a body's JSON objects, and whether it came to its end."""
    if is_json(body):
        whole = whole_json(body)
        refuse(Skip.MALFORMED, not whole.keys() & {"choices", "error", "object"})
        return [whole], True
    chunks: list[Json] = []
    for event in server_sent_events(body):
        refuse(Skip.ERROR, event.name == b"error")
        if event.data.startswith(b"[DONE]"):
            return chunks, True
        chunks.append(json.loads(event.data))
    # Some servers send no [DONE]. Nothing else could follow the counts of a finished answer.
    return chunks, bool(chunks and chunks[-1].get("usage"))


def _calls_tool(message: Json) -> bool:
    return bool(message.get("tool_calls") or message.get("function_call"))


def _flags(chunk: Json, message: Json) -> set[Flag]:
    """A cited web page shows a search, which a router may run with no sign in the request."""
    notes = message.get("annotations") or ()
    searched = (
        message.get("executed_tools"),
        chunk.get("citations"),
        chunk.get("search_results"),
        (message.get("context") or {}).get("citations"),
        any(note.get("type") == "url_citation" for note in notes),
    )
    return {Flag.TOOL} if any(searched) else {Flag.CITATION} if notes else set()


def _anonymous(message: Json) -> Json:
    """A user turn's `name` is the employee's."""
    return without(message, "name") if message["role"] == "user" else message
