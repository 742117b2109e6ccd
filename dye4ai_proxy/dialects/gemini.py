"""Google's generateContent, on the Gemini API and on Vertex."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import Any, ClassVar
from urllib.parse import unquote

import msgspec

from dye4ai_proxy.conversation import Answer, Exchange, Flag, Json, Skip, Turn
from dye4ai_proxy.dialects.base import Dialect, Opening, Thread
from dye4ai_proxy.dialects.framing import is_json, server_sent_events, whole_json
from dye4ai_proxy.dialects.shapes import (
    TOP_LOGPROBS,
    ending,
    likeliest,
    opening_of,
    pick,
    refuse,
    skim,
    text_of,
    total,
)

_BLOCKS = "SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR IMAGE_SAFETY"
_ENDINGS = {
    "STOP": None,
    "MAX_TOKENS": Skip.TRUNCATED,
    "CONTINUATION": Skip.TRUNCATED,
    **dict.fromkeys(_BLOCKS.split(), Skip.BLOCKED),
}
_VENDOR_PARTS = {"executableCode", "codeExecutionResult", "toolCall", "toolResponse"}
_REPEATABLE = {"text", "inlineData", "fileData", "functionCall", "functionResponse"}


class _Skimmed(msgspec.Struct):
    contents: list[msgspec.Raw] | dict[str, Any]


class Gemini(Dialect):
    name = "gemini"
    endpoint = re.compile(
        r"/(?:models|tunedModels|endpoints)/(.+)(?::|%3[Aa])(?:streamG|g)enerateContent$"
    )
    default_path = "/v1beta/models/{model}:generateContent"
    key_header = "x-goog-api-key"
    fork_headers = ("x-goog-user-project",)
    logprob_fields: ClassVar[Json] = {
        "generationConfig": {"responseLogprobs": True, "logprobs": TOP_LOGPROBS}
    }
    history_field = "contents"

    def models_target(self, path: str | None) -> str | None:
        base = (path or self.default_path).partition("/models/")[0]
        return None if "/publishers/" in base else f"{base}/models?pageSize=1000"

    def _models(self, listing: Json) -> list[Any]:
        return [model["name"].removeprefix("models/") for model in listing["models"]]

    def _model(self, path: str, body: Json) -> str | None:
        return unquote(self.endpoint.findall(path)[0])

    def _plain_path(self, path: str) -> str:
        return path.replace("streamGenerateContent", "generateContent")

    def _opening(self, body: bytes) -> Opening:
        contents = skim(body, _Skimmed).contents
        if isinstance(contents, dict):
            return Opening(text_of(contents.get("parts")))
        return Opening(opening_of(contents, "parts"))

    def _read(self, body: bytes, answer: Answer) -> None:
        parts: list[Json] = []
        for chunk in _chunks(body):
            refuse(Skip.ERROR, chunk.get("error"))
            answer.model = chunk.get("modelVersion") or answer.model
            answer.id = chunk.get("responseId") or answer.id
            if (usage := chunk.get("usageMetadata") or {}).get("promptTokenCount"):
                answer.input_tokens = usage["promptTokenCount"]
                answer.output_tokens = total(usage, "candidatesTokenCount", "thoughtsTokenCount")
            if (chunk.get("promptFeedback") or {}).get("blockReason"):
                answer.flaw = Skip.BLOCKED
            for candidate in chunk.get("candidates") or ():
                if candidate.get("index"):
                    continue
                parts += (candidate.get("content") or {}).get("parts") or ()
                places = (candidate.get("logprobsResult") or {}).get("topCandidates")
                answer.likeliest += likeliest(places, "candidates", "logProbability")
                if candidate.get("groundingMetadata") or candidate.get("urlContextMetadata"):
                    answer.flags.add(Flag.TOOL)
                if candidate.get("citationMetadata"):
                    answer.flags.add(Flag.CITATION)
                if reason := candidate.get("finishReason"):
                    answer.flaw = ending(reason, _ENDINGS)
        answer.text = text_of(parts)
        answer.pending_tool_call = any(part.get("functionCall") for part in parts)
        if any(pick(part, *_VENDOR_PARTS) for part in parts):
            answer.flags.add(Flag.TOOL)
        answer.echo = [{"role": "model", "parts": _joined(parts)}]

    def _history(self, body: Json, answer: Answer, earlier: Sequence[Exchange]) -> Json:
        body = _camel(body)
        contents: list[Json] = [
            {"role": content.get("role") or "user", "parts": _listed(content["parts"])}
            for content in _listed(body["contents"]) + answer.echo
        ]
        parts = [_camel(part).keys() for content in contents for part in content["parts"]]
        tools = _listed(body.get("tools") or [])
        refuse(Skip.SERVER_SIDE_STATE, body.get("cachedContent"), body.get("continuationToken"))
        refuse(
            Skip.VENDOR_TOOLS,
            any(_camel(tool).keys() - {"functionDeclarations"} for tool in tools),
            any(fields & _VENDOR_PARTS for fields in parts),
            Flag.TOOL in answer.flags,
        )
        refuse(
            Skip.UNKNOWN_CONTENT,
            not all(fields & _REPEATABLE or "thoughtSignature" in fields for fields in parts),
        )
        fork = pick(body, "systemInstruction", "safetySettings", "modelArmorConfig", "store")
        if tools and any("functionCall" in fields for fields in parts):
            fork |= {"tools": tools, "toolConfig": {"functionCallingConfig": {"mode": "NONE"}}}
        return fork | {"contents": contents}

    def _blank(self, model: str) -> Json:
        return {"contents": []}

    def compose(
        self, thread: Thread, turns: Sequence[Turn], cap: int, refused: Collection[str]
    ) -> Json:
        added = [
            {
                "role": "model" if turn.role == "assistant" else "user",
                "parts": [{"text": turn.text}],
            }
            for turn in turns
        ]
        contents = thread.body["contents"] + added
        settings = thread.body.get("generationConfig", {}) | {"maxOutputTokens": cap}
        return thread.body | {"contents": contents, "generationConfig": settings}


def _chunks(body: bytes) -> Iterable[Json]:
    if is_json(body):
        return _listed(whole_json(body))
    # An error may break into a stream as bare JSON, outside any event.
    refuse(Skip.ERROR, re.search(rb'^\{\s*"error"', body, re.MULTILINE))
    return (json.loads(event.data) for event in server_sent_events(body))


def _joined(parts: list[Json]) -> list[Json]:
    """Join the pieces of streamed text. A signature stays on the part that it came with."""
    joined: list[Json] = []
    for is_plain, run in groupby(parts, lambda part: part.keys() == {"text"}):
        if not is_plain:
            joined += run
        elif text := text_of(list(run)):
            joined.append({"text": text})
    return joined


def _listed(value: Any) -> list[Any]:
    """The API takes one object wherever it takes a list of them."""
    return value if isinstance(value, list) else [value]


def _camel(fields: Json) -> Json:
    """The API takes each name in snake case too."""
    return {
        re.sub(r"_(\w)", lambda match: match[1].upper(), name): value
        for name, value in pick(fields, *fields).items()
    }
