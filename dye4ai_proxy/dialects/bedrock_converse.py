"""Amazon Bedrock's Converse API."""

import json
import re
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from urllib.parse import unquote

from dye4ai_proxy.conversation import Answer, Exchange, Flag, Json, Skip, Turn
from dye4ai_proxy.dialects.anthropic_messages import ENDINGS
from dye4ai_proxy.dialects.base import Dialect, Thread
from dye4ai_proxy.dialects.framing import aws_events, is_json, whole_json
from dye4ai_proxy.dialects.shapes import ending, pick, refuse, text_of, total

_ENDINGS = ENDINGS | {"guardrail_intervened": Skip.BLOCKED, "content_filtered": Skip.BLOCKED}
_REPEATABLE = {
    *("text", "image", "document", "video", "audio", "searchResult", "citationsContent"),
    *("guardContent", "cachePoint", "reasoningContent", "toolUse", "toolResult"),
}


class BedrockConverse(Dialect):
    name = "bedrock-converse"
    endpoint = re.compile(r"/model/(.+)/converse(?:-stream)?$")
    default_path = "/model/{model}/converse"

    def _model(self, path: str, body: Json) -> str | None:
        return unquote(self.endpoint.findall(path)[0])

    def _plain_path(self, path: str) -> str:
        return path.removesuffix("-stream")

    def _read(self, body: bytes, answer: Answer) -> None:
        reply = whole_json(body) if is_json(body) else _replay(body)
        refuse(Skip.ERROR, "output" not in reply)
        blocks = (reply["output"].get("message") or {}).get("content") or []
        usage = reply.get("usage") or {}
        answer.input_tokens = total(
            usage, "inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"
        )
        answer.output_tokens = usage.get("outputTokens")
        answer.text = "".join(
            text_of((block.get("citationsContent") or {}).get("content") or [block])
            for block in blocks
        )
        for block in blocks:
            if "citationsContent" in block:
                answer.flags.add(Flag.CITATION)
            elif _vendor_runs(block):
                answer.flags.add(Flag.TOOL)
            elif "toolUse" in block:
                answer.pending_tool_call = True
        answer.echo = [{"role": "assistant", "content": blocks}]
        if reason := reply.get("stopReason"):
            answer.flaw = ending(reason, _ENDINGS)

    def _refuse_model(self, model: str) -> None:
        refuse(Skip.SERVER_SIDE_STATE, ":prompt/" in model)

    def _history(self, body: Json, answer: Answer, earlier: Sequence[Exchange]) -> Json:
        refuse(Skip.SERVER_SIDE_STATE, body.get("promptVariables"))
        messages = body["messages"] + answer.echo
        blocks = [block for message in messages for block in message["content"]]
        tools = (body.get("toolConfig") or {}).get("tools") or ()
        refuse(
            Skip.VENDOR_TOOLS,
            any(tool.keys() - {"toolSpec", "cachePoint"} for tool in tools),
            (body.get("additionalModelRequestFields") or {}).get("tools"),
            any(map(_vendor_runs, blocks)),
        )
        refuse(Skip.UNKNOWN_CONTENT, any(block.keys() - _REPEATABLE for block in blocks))
        # Converse cannot forbid a tool, so the tools go, and with them the reasoning bound to them.
        said = (
            (message["role"], kept)
            for message in messages
            for block in message["content"]
            for kept in _toolless(block, keep_reasoning=not tools)
        )
        alternating = [
            {"role": role, "content": [block for _, block in run]}
            for role, run in groupby(said, lambda pair: pair[0])
        ]
        fork = pick(body, "system", "projectIdentifier") | {"messages": alternating}
        if guardrail := body.get("guardrailConfig"):
            fork["guardrailConfig"] = pick(guardrail, "guardrailIdentifier", "guardrailVersion")
        return fork

    def _blank(self, model: str) -> Json:
        return {"messages": []}

    def compose(
        self, thread: Thread, turns: Sequence[Turn], cap: int, refused: Collection[str]
    ) -> Json:
        added = [{"role": turn.role, "content": [{"text": turn.text}]} for turn in turns]
        messages = thread.body["messages"] + added
        return thread.body | {"messages": messages, "inferenceConfig": {"maxTokens": cap}}


def _replay(stream: bytes) -> Json:
    """Return the reply that a stream builds. It has a stop reason only if the stream ended."""
    pieces: defaultdict[int, list[Json]] = defaultdict(list)
    reply: Json = {}
    reason = None
    for event in aws_events(stream):
        data = json.loads(event.data)
        if event.name in (b"contentBlockStart", b"contentBlockDelta"):
            pieces[data["contentBlockIndex"]].append(data.get("start") or data.get("delta") or {})
        elif event.name == b"messageStop":
            reason = data["stopReason"]
        elif event.name == b"metadata":
            reply = {"usage": data.get("usage"), "stopReason": reason}
    return reply | {"output": {"message": {"content": list(map(_block, pieces.values()))}}}


def _block(pieces: list[Json]) -> Json:
    if thoughts := [piece["reasoningContent"] for piece in pieces if "reasoningContent" in piece]:
        if redacted := b"".join(b64decode(one.get("redactedContent", "")) for one in thoughts):
            return {"reasoningContent": {"redactedContent": b64encode(redacted).decode()}}
        signature = "".join(one.get("signature", "") for one in thoughts)
        reasoning = {"text": text_of(thoughts), "signature": signature}
        return {"reasoningContent": {"reasoningText": reasoning}}
    text = {"text": text_of(pieces)}
    if citations := [piece["citation"] for piece in pieces if "citation" in piece]:
        return {"citationsContent": {"content": [text], "citations": citations}}
    return pieces[0] if pieces[0].keys() - {"text"} else text


def _vendor_runs(block: Json) -> bool:
    return bool((block.get("toolUse") or {}).get("type") == "server_tool_use")


def _toolless(block: Json, *, keep_reasoning: bool) -> Iterator[Json]:
    """Yield a block as a request with no tools may hold it."""
    match block:
        case {"toolUse": call}:
            arguments = json.dumps(call.get("input"), ensure_ascii=False)
            yield {"text": f"[Called {call['name']} with {arguments}]"}
        case {"toolResult": result}:
            for part in result["content"]:
                text = part.get("text", json.dumps(part.get("json"), ensure_ascii=False))
                yield {"text": f"[Result: {text}]"} if part.keys() & {"text", "json"} else part
        case {"reasoningContent": reasoning}:
            # Models that sign nothing refuse to be shown their reasoning again.
            signed = "redactedContent" in reasoning or reasoning["reasoningText"].get("signature")
            if keep_reasoning and signed:
                yield block
        case {"text": text} if not text.strip():
            pass
        case _:
            yield block
