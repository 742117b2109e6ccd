"""Ollama's own API: /api/chat, and /api/generate, whose forks go to /api/chat."""

import re
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import msgspec

from dye4ai_proxy.conversation import Answer, Exchange, Json, Skip, Turn
from dye4ai_proxy.dialects.base import Dialect, Opening, Thread
from dye4ai_proxy.dialects.framing import json_lines
from dye4ai_proxy.dialects.shapes import (
    TOP_LOGPROBS,
    as_messages,
    ending,
    likeliest,
    opening_of,
    pick,
    refuse,
    skim,
)


class _Skimmed(msgspec.Struct):
    messages: list[msgspec.Raw] | None = None
    prompt: str | None = None


class OllamaNative(Dialect):
    name = "ollama-native"
    endpoint = re.compile(r"/api/(?:chat|generate)$")
    default_path = "/api/chat"
    logprob_fields: ClassVar[Json] = {"logprobs": True, "top_logprobs": TOP_LOGPROBS}

    def models_target(self, path: str | None) -> str | None:
        return self.endpoint.sub("/api/tags", path or self.default_path)

    def _models(self, listing: Json) -> list[Any]:
        return [model["name"] for model in listing["models"]]

    def _plain_path(self, path: str) -> str:
        return self.endpoint.sub("/api/chat", path)

    def _opening(self, body: bytes) -> Opening:
        request = skim(body, _Skimmed)
        return Opening(request.prompt or opening_of(request.messages or ()))

    def _read(self, body: bytes, answer: Answer) -> None:
        text = []
        for line in json_lines(body):
            refuse(Skip.ERROR, line.get("error"))
            message = line.get("message") or {}
            text.append(message.get("content") or line.get("response") or "")
            answer.model = line.get("model") or answer.model
            answer.pending_tool_call |= bool(message.get("tool_calls"))
            answer.likeliest += likeliest(line.get("logprobs"))
            if line.get("done"):
                answer.input_tokens = line.get("prompt_eval_count")
                answer.output_tokens = line.get("eval_count")
                reason = line.get("done_reason") or "stop"
                answer.flaw = ending(reason, {"stop": None, "length": Skip.TRUNCATED})
        answer.text = "".join(text)
        answer.echo = [{"role": "assistant", "content": answer.text}]

    def _history(self, body: Json, answer: Answer, earlier: Sequence[Exchange]) -> Json:
        # Each of these makes a prompt something other than a turn of a chat.
        refuse(Skip.UNKNOWN_CONTENT, *pick(body, "context", "raw", "suffix", "template").values())
        messages = body.get("messages") or [
            *([{"role": "system", "content": body["system"]}] if body.get("system") else []),
            {"role": "user", "content": body["prompt"], **pick(body, "images")},
        ]
        # Under another context size, Ollama would load the model afresh, or trim the history.
        options = pick(body.get("options") or {}, "num_ctx")
        fork = pick(body, "model", "keep_alive")
        return fork | {"messages": messages + answer.echo, "options": options}

    def compose(
        self, thread: Thread, turns: Sequence[Turn], cap: int, refused: Collection[str]
    ) -> Json:
        added = as_messages(turns)
        return thread.body | {
            "messages": thread.body["messages"] + added,
            "options": thread.body.get("options", {}) | {"num_predict": cap},
            "stream": False,
        }
