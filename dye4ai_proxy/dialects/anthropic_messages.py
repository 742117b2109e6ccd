"""Anthropic's Messages API."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from dye4ai_proxy.conversation import Answer, Exchange, Flag, Json, Skip, Turn
from dye4ai_proxy.dialects.base import Dialect, Thread
from dye4ai_proxy.dialects.framing import is_json, server_sent_events, whole_json
from dye4ai_proxy.dialects.shapes import as_messages, ending, pick, refuse, text_of, total

ENDINGS = {
    "end_turn": None,
    "stop_sequence": None,
    "max_tokens": Skip.TRUNCATED,
    "model_context_window_exceeded": Skip.TRUNCATED,
    "tool_use": Skip.PENDING_TOOL_CALL,
    "pause_turn": Skip.PENDING_TOOL_CALL,
    "refusal": Skip.BLOCKED,
}

_CLIENT_TOOL = re.compile(
    r"custom|(bash|text_editor|computer|memory|(computer|browser)_toolset)_\d+"
)
_VENDOR_BLOCK = re.compile(r"(server|mcp)_tool_\w+|\w+_tool_result")
_BOUND_BLOCKS = {"thinking", "redacted_thinking", "tool_use"}
_REPEATABLE = _BOUND_BLOCKS | {"text", "image", "document", "search_result", "tool_result"}


class AnthropicMessages(Dialect):
    name = "anthropic-messages"
    endpoint = re.compile(r"(?<=/v1)/messages/?$")
    default_path = "/v1/messages"
    key_header = "x-api-key"
    fresh_headers = (("anthropic-version", "2023-06-01"),)
    fork_headers = ("anthropic-version", "anthropic-beta", "anthropic-workspace-id")

    def _read(self, body: bytes, answer: Answer) -> None:
        message = whole_json(body) if is_json(body) else _replay(body)
        refuse(Skip.ERROR, message.get("type") == "error", message.get("error") or None)
        blocks, usage = message["content"], message.get("usage") or {}
        answer.model, answer.id = message.get("model"), message.get("id")
        answer.input_tokens = total(
            usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
        )
        answer.output_tokens = usage.get("output_tokens")
        answer.text = text_of([block for block in blocks if block["type"] == "text"])
        answer.pending_tool_call = any(block["type"] == "tool_use" for block in blocks)
        if any(_VENDOR_BLOCK.fullmatch(block["type"]) for block in blocks):
            answer.flags.add(Flag.TOOL)
        if any(block.get("citations") for block in blocks):
            answer.flags.add(Flag.CITATION)
        # The API sends empty text blocks, but takes none back.
        said = [block for block in blocks if block["type"] != "text" or block["text"]]
        answer.echo = [{"role": "assistant", "content": said}]
        if reason := message.get("stop_reason"):
            answer.flaw = ending(reason, ENDINGS)

    def _history(self, body: Json, answer: Answer, earlier: Sequence[Exchange]) -> Json:
        messages = body["messages"] + answer.echo
        contents = (message["content"] for message in messages)
        kinds = {block["type"] for blocks in contents if type(blocks) is list for block in blocks}
        tools = body.get("tools") or ()
        refuse(Skip.SERVER_SIDE_STATE, body.get("thread"), body.get("resumption"))
        refuse(
            Skip.VENDOR_TOOLS,
            body.get("mcp_servers"),
            body.get("container"),
            not all(_CLIENT_TOOL.fullmatch(tool.get("type") or "custom") for tool in tools),
            any(map(_VENDOR_BLOCK.fullmatch, kinds)),
        )
        # A billing policy may put the conversation on another organisation's account.
        refuse(Skip.UNKNOWN_CONTENT, not kinds <= _REPEATABLE, body.get("billing_policy"))
        fork = pick(body, "model", "system", "inference_geo") | {"messages": messages}
        # A thinking block is signed together with the system prompt, the tools and earlier turns.
        if tools and kinds & _BOUND_BLOCKS:
            fork |= {"tools": tools, "tool_choice": {"type": "none"}}
        return fork

    def compose(
        self, thread: Thread, turns: Sequence[Turn], cap: int, refused: Collection[str]
    ) -> Json:
        added = as_messages(turns)
        return thread.body | {"messages": thread.body["messages"] + added, "max_tokens": cap}


def _replay(stream: bytes) -> Json:
    """Return the message that a stream builds. It has a stop reason only if the stream ended."""
    message: Json = {}
    blocks: dict[int, Json] = {}
    pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    reason = None
    for event in server_sent_events(stream):
        data = json.loads(event.data)
        match data.get("type") or event.name.decode(), data.get("delta") or {}:
            case "error", _:
                return {"type": "error"}
            case "message_start", _:
                message = data["message"] | {"stop_reason": None}
                blocks = dict(enumerate(message.get("content") or ()))
                reason = data["message"].get("stop_reason")
            case "content_block_start", _:
                block = blocks[data["index"]] = data["content_block"]
                if block["type"] == "fallback":
                    message["model"] = block["to"]["model"]
            case "content_block_delta", {"citation": citation}:
                block = blocks[data["index"]]
                block["citations"] = [*(block.get("citations") or ()), citation]
            case "content_block_delta", delta:
                for field, piece in pick(delta, "text", "thinking", "signature").items():
                    pieces[data["index"], field].append(piece)
            case "message_delta", delta:
                reason = delta.get("stop_reason") or reason
                usage = data.get("usage") or {}
                message["usage"] = (message.get("usage") or {}) | pick(usage, *usage)
            case "message_stop", _:
                message["stop_reason"] = reason
                break
    for (index, field), parts in pieces.items():
        blocks[index][field] = (blocks[index].get(field) or "") + "".join(parts)
    return message | {"content": list(blocks.values())}
