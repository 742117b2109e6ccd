import json
from base64 import b64encode

import pytest
from click.testing import CliRunner
from mitmproxy import http, io
from mitmproxy.test import tflow

from dye4ai_proxy.cli import main
from support.traffic import chat_entry, each_recording, expected_of, har_entry, har_text


@pytest.fixture
def inspect(tmp_path):
    def run(content, *, as_json=True):
        (file := tmp_path / "capture").write_bytes(content)
        options = ["--json"] * as_json
        result = CliRunner(catch_exceptions=False).invoke(main, ["inspect", str(file), *options])
        result.rows = [json.loads(line) for line in result.stdout.splitlines() if as_json]
        return result

    return run


@each_recording
def test_it_agrees_with_the_vendors_own_sdks(har, inspect):
    for row, expected in zip(inspect(har.read_bytes()).rows, expected_of(har), strict=True):
        fields = ("index", "model", "text", "pending_tool_call")
        assert [row[field] for field in fields] == [expected[field] for field in fields]
        assert row["dyeable"] == (row["reason"] is None)
        assert not (row["dyeable"] and (expected["error"] or expected["pending_tool_call"]))


def test_a_broken_entry_is_named_and_the_others_are_read(inspect):
    good, coded = chat_entry("Hi?", "né 雪"), chat_entry("Hi?", "Hello.")
    content = coded["response"]["content"]
    content |= {"text": b64encode(content["text"].encode()).decode(), "encoding": "base64"}
    bad = good | {"response": {"status": 200, "content": {"text": "?", "encoding": "base64"}}}
    result = inspect(har_text([good, {"request": {}}, None, bad, coded]).encode("utf-8-sig"))
    assert [row["text"] for row in result.rows] == ["né 雪", None, None, None, "Hello."]
    assert [row["reason"] for row in result.rows] == [None, *["broken_entry"] * 3, None]
    assert [line[:8] for line in result.stderr.splitlines()] == ["Entry 1 ", "Entry 2 ", "Entry 3 "]


def test_a_cut_file_gives_what_it_holds_and_then_fails(inspect):
    result = inspect(har_text([chat_entry("Hi?", "Hello.")] * 3).encode()[:-20])
    assert (len(result.rows), result.exit_code) == (2, 1)
    assert "damaged at entry 2" in result.stderr


@pytest.mark.parametrize("content", [b"", b"PK\3\4", b"{}", har_text([]).encode("utf-16")])
def test_another_kind_of_file_is_refused(inspect, content):
    result = inspect(content)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "HAR" in result.stderr


def test_a_mitmproxy_dump_is_read_as_it_stood_on_the_wire(inspect, tmp_path):
    entry = chat_entry("Hi?", "Hello.")
    request = http.Request.make(
        "POST", entry["request"]["url"], entry["request"]["postData"]["text"]
    )
    response = http.Response.make(200, entry["response"]["content"]["text"])
    response.encode("gzip")
    flows = [tflow.tflow(req=request, resp=response), tflow.ttcpflow(), tflow.tflow(req=request)]
    with (dump := tmp_path / "dump").open("wb") as file:
        for flow in flows:
            io.FlowWriter(file).add(flow)
    rows = inspect(dump.read_bytes()).rows
    assert [(row["text"], row["reason"]) for row in rows] == [("Hello.", None), (None, "error")]


def test_a_chain_is_dyeable_only_if_its_start_was_seen(inspect):
    def link(name, parent):
        said = {"type": "message", "role": "assistant"}
        said["content"] = [{"type": "output_text", "text": name}]
        request = {"model": "m", "input": "Go on.", "previous_response_id": parent}
        reply = {"id": name, "status": "completed", "output": [said]}
        return har_entry("/v1/responses", request, reply)

    entries = [link("a", None), link("b", "a"), link("c", "unseen"), link("d", "d")]
    reasons = [row["reason"] for row in inspect(har_text(entries).encode()).rows]
    assert reasons == [None, None, "server_side_state", "server_side_state"]


def test_a_vendors_text_cannot_command_the_terminal(inspect):
    shown = inspect(har_text([chat_entry("Hi?", "\x1b[2Jgone")]).encode(), as_json=False).stdout
    assert "\x1b" not in shown
    assert shown.endswith("1 exchanges: 1 dyeable\n")
