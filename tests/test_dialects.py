"""The six formats, with no I/O: what is read from a response, and what a fork holds."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dye4ai_proxy.capture.files import read_capture
from dye4ai_proxy.conversation import Exchange, Request, Response, Skip, Skipped, Turn
from dye4ai_proxy.dialects import DIALECTS, recognise
from dye4ai_proxy.dialects.shapes import without
from dye4ai_proxy.gateway.tap import Watch
from dye4ai_proxy.gateway.tracker import MAX_CONVERSATIONS, Tracker
from dye4ai_proxy.vendor.accounts import Account
from dye4ai_proxy.vendor.credentials import Keyless
from dye4ai_proxy.vendor.holds import Holds
from dye4ai_simulator.chat import Completion, Prompt
from dye4ai_simulator.vendor.wire import wires
from dye4ai_simulator.vendor.wire.base import event
from support.schemas import check_request
from support.traffic import each_recording, expected_of

WIRES = dict(zip(DIALECTS, wires(), strict=False))
DYE = [Turn("user", "Which?"), Turn("assistant", "These."), Turn("user", "Again?")]
ACCOUNT = Account("acme", "planting", None, None, None, Keyless())

each_dialect = pytest.mark.parametrize("name", DIALECTS)
texts = st.text(st.characters(codec="utf-8") | st.sampled_from("\r\n\u2028\x85 雪🦊"), max_size=40)
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def reply(name, text="Fine.", *, stream=False):
    prompt, completion = Prompt((), "m"), Completion(text, 7, 3)
    if stream:
        return b"".join(WIRES[name].stream(prompt, completion))
    return json.dumps(WIRES[name].plain(prompt, completion)).encode()


def request(name, **fields):
    plain = DIALECTS[name].fresh(None, "m").request([Turn("user", "Hello.")], 99)
    return replace(plain, body=json.dumps(json.loads(plain.body) | fields).encode())


def fork(name, sent, answer=None):
    thread = DIALECTS[name].fork([Exchange(sent, Response(200, {}, answer or reply(name)))])
    return json.loads(thread.request(DYE, 256).body)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def spoiled(body, data):
    holder = [json.loads(body)]
    *way, last = data.draw(st.sampled_from(list(places(holder))[1:]))
    inner = holder
    for key in way:
        inner = inner[key]
    inner[last] = data.draw(junk)
    return json.dumps(holder[0]).encode()


@each_dialect
@given(texts, st.data())
def test_a_stream_cut_at_random_bytes_gives_the_same_answer(name, text, data):
    stream = reply(name, text, stream=True)
    cuts = sorted(data.draw(st.sets(st.integers(0, len(stream)))))
    tracker = Tracker(0)
    watch = Watch(request(name), ACCOUNT, Holds(), tracker)
    watch.follow(tracker.begin("c", DIALECTS[name], ACCOUNT, []))
    watch.respond(200, {})
    pieces = [stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    assert [watch.relay(piece) for piece in pieces] == pieces
    watch.close()
    (step,) = tracker.take_idle()
    answer = DIALECTS[name].read(step.exchanges[-1].response)
    assert (answer.text, answer.tokens) == (text, 10)
    assert answer.flaw == (None if text.strip() else Skip.EMPTY)


@each_dialect
@pytest.mark.parametrize("stream", [True, False])
def test_no_start_of_a_body_passes_for_a_whole_answer_with_less_text(name, stream):
    body = reply(name, "One two three.", stream=stream)
    answers = [DIALECTS[name].read(Response(200, {}, body[:size])) for size in range(len(body) + 1)]
    assert {answer.text for answer in answers if not answer.flaw} == {"One two three."}


@each_dialect
@given(st.data())
def test_any_other_shape_is_skipped_and_never_raises(name, data):
    sent, answer = request(name), reply(name)
    if data.draw(st.booleans()):
        sent = replace(sent, body=spoiled(sent.body, data))
    else:
        answer = spoiled(answer, data)
    try:
        DIALECTS[name].opening(sent)
        body = fork(name, sent, answer)
    except Skipped:
        return
    assert "Again?" in json.dumps(body)


@each_recording
def test_every_fork_of_real_traffic_fits_its_sdks_types(har):
    forks = 0
    for (_, exchange), expected in zip(read_capture(har), expected_of(har), strict=True):
        dialect = recognise(exchange.request.path)
        try:
            body = json.loads(dialect.fork([exchange]).request(DYE, 256).body)
        except Skipped:
            continue
        forks += 1
        assert json.dumps(expected["text"][-20:])[1:-1] in json.dumps(body)
        if har.stem != "openai-compatible":  # Those servers have fields of their own.
            check_request(dialect.name, without(body, "provider"))  # That one is OpenRouter's.
    assert forks


@each_dialect
def test_a_fork_drops_unknown_fields_which_the_sdks_types_would_refuse(name):
    body = fork(name, request(name, user="employee-4711", novelty={"who": "employee-4711"}))
    assert "employee-4711" not in json.dumps(body)
    check_request(name, body)
    with pytest.raises(Exception, match="novelty"):
        check_request(name, body | {"novelty": 1})


@pytest.mark.parametrize(
    ("name", "fields", "reason"),
    [
        ("openai-chat", {"web_search_options": {}}, "vendor_tools"),
        ("openai-chat", {"model": "gpt-4o-search-preview"}, "vendor_tools"),
        ("openai-responses", {"tools": [{"type": "code_interpreter"}]}, "vendor_tools"),
        ("openai-responses", {"conversation": "conv_1"}, "server_side_state"),
        ("openai-responses", {"previous_response_id": "resp_1"}, "server_side_state"),
        ("anthropic-messages", {"tools": [{"type": "web_search_20250305"}]}, "vendor_tools"),
        ("anthropic-messages", {"mcp_servers": [{}]}, "vendor_tools"),
        ("gemini", {"tools": [{"google_search": {}}]}, "vendor_tools"),
        ("gemini", {"cachedContent": "c/1"}, "server_side_state"),
        ("bedrock-converse", {"toolConfig": {"tools": [{"systemTool": {}}]}}, "vendor_tools"),
        ("ollama-native", {"raw": True}, "unknown_content"),
    ],
)
def test_what_cannot_be_repeated_safely_is_skipped(name, fields, reason):
    with pytest.raises(Skipped, match=reason):
        fork(name, request(name, **fields))


def test_thinking_whose_signature_comes_late_is_repeated_unchanged():
    def delta(index, **fields):
        return {"type": "content_block_delta", "index": index, "delta": fields}

    thought = {"type": "thinking", "thinking": "", "signature": ""}
    events = [
        {"type": "message_start", "message": {"model": "m", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": thought},
        delta(0, thinking="Let me "),
        delta(0, thinking="see."),
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
        delta(1, text="Fine."),
        delta(0, signature="c2ln"),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    stream = b"".join(event(one, named=True) for one in events)
    body = fork("anthropic-messages", request("anthropic-messages"), stream)
    assert body["messages"][1]["content"] == [
        thought | {"thinking": "Let me see.", "signature": "c2ln"},
        {"type": "text", "text": "Fine."},
    ]


def test_a_long_agent_conversation_is_forked_with_its_tools_forbidden():
    tools = [{"type": "function", "function": {"name": "read"}}]
    messages = [{"role": "user", "content": "Fix it."}]
    for number in map(str, range(200)):
        call = {"id": number, "type": "function", "function": {"name": "read", "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": number, "content": "text"})
    body = fork("openai-chat", request("openai-chat", messages=messages, tools=tools))
    assert (body["messages"][:-4], body["tools"], body["tool_choice"]) == (messages, tools, "none")


def test_the_tracker_holds_a_bounded_sample_and_gives_it_all_back():
    tracker = Tracker(0)
    exchange = Exchange(Request("/", {}, b"q"), Response(200, {}, b"a"))
    for number in range(MAX_CONVERSATIONS):
        tracker.end(tracker.begin(str(number), None, ACCOUNT, []), exchange)
    with pytest.raises(Skipped, match="tap_full"):
        tracker.begin("one more", None, ACCOUNT, [])
    assert tracker.held == (MAX_CONVERSATIONS, 2 * MAX_CONVERSATIONS)
    for step in tracker.take_idle():
        tracker.release(step)
    assert tracker.held == (0, 0)
