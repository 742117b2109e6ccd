"""An employee's bytes pass unchanged and at once, whatever the vendor or our own code does."""

import asyncio
import gzip
import json
import socket
import sqlite3
import ssl
import sys
import threading
import time
import zlib
from contextlib import suppress

import brotli
import httpx2 as httpx
import pytest
from aiohttp import web

from dye4ai_proxy.dialects.codings import zstd
from dye4ai_simulator.vendor.wire.bedrock_converse import frame
from support import eventually
from support.site import question
from support.streams import CHAT, END, STREAM, TEXT, event, raw, streams
from support.vendor import ORDINARY_ANSWER, PERSONAL_KEY, PRIVATE, MockVendor

CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}


@pytest.fixture
def http(site, listener):
    site.start()
    site.serve()
    with site.http(listener) as client:
        yield client


def test_each_piece_arrives_before_the_next_is_sent(http, vendor):
    arrived = threading.Semaphore(0)

    async def wait(_):
        assert await asyncio.to_thread(arrived.acquire, timeout=10)

    pieces = [STREAM[:20], STREAM[20:-3], STREAM[-3:]]
    streams(vendor, pieces[0], wait, pieces[1], wait, pieces[2])
    with http.stream("POST", CHAT, json=question()) as response:
        got = []
        for piece in response.iter_raw():
            got.append(piece)
            arrived.release()
    assert got == pieces


def test_a_stream_cut_at_every_byte_passes_and_is_read_exactly(http, site, vendor):
    steps = [step for byte in STREAM for step in (bytes([byte]), lambda _: asyncio.sleep(0.001))]
    streams(vendor, *steps)
    assert raw(http, json=question())[1] == STREAM
    site.await_planted(1)
    assert vendor.plants[0].json["messages"][1] == {"role": "assistant", "content": TEXT}


def test_compressed_bodies_pass_as_they_are_and_are_dyed(http, site, vendor):
    for name, compress in CODINGS.items():
        body, request = compress(STREAM), compress(json.dumps(question()).encode())
        streams(vendor, body, headers={"content-encoding": name})
        response, got = raw(http, content=request, headers={"content-encoding": name})
        assert (got, response.headers["content-encoding"]) == (body, name)
        sent = [one for one in vendor.received if "content-encoding" in one.headers][-1]
        assert sent.headers["content-length"] == str(len(request))
    site.await_planted(len(CODINGS))


def test_what_cannot_be_dyed_passes_untouched_and_is_counted(http, site, vendor):
    failure = b'data: {"error": {"message": "overloaded"}}\n\n'
    call = b'data: {"choices": [{"delta": {"tool_calls": [{"index": 0}]}}]}\n\n'
    answers = [
        (event("a") + event("b") + failure + END, 200, {}),
        (gzip.compress(b"Not found"), 404, {"content-encoding": "gzip"}),
        (event("a") + event(reason="stop"), 200, {}),
        (event("a", "length") + b"data: [DONE]\n\n", 200, {}),
        (call + END, 200, {}),
        (STREAM, 200, {"content-encoding": "rot13"}),
        (STREAM, 200, {"content-encoding": "gzip"}),
        (gzip.compress(b" " * 2**26), 200, {"content-encoding": "gzip"}),
        (b"x" * 17 * 2**20, 200, {}),
        (event("word " * 400_000) + END, 200, {}),
        (STREAM, 200, {"x-litellm-cache-key": "k"}),
    ]
    for body, status, headers in answers:
        streams(vendor, body, status=status, headers=headers)
        response, got = raw(http, json=question())
        assert (response.status_code, got == body) == (status, True)
    streams(vendor, STREAM)
    huge = json.dumps(question(padding="x" * 30 * 2**20)).encode()
    pasted = json.dumps(question(messages=[{"role": "user", "content": "x " * 50_000}])).encode()
    bodies = huge, pasted, b"{nonsense", b"[" * 10**5
    for path, body in [*((CHAT, body) for body in bodies), ("/v2/x", b"{}")]:
        assert raw(http, path=path, content=body)[1] == STREAM
        assert vendor.received[-1].body == body
    eventually(lambda: site.traffic()["conversations_seen"] == len(answers))
    assert site.traffic()["skipped"] == {
        "error": 2,
        "cut": 1,
        "truncated": 1,
        "pending_tool_call": 1,
        "unknown_encoding": 1,
        "malformed": 1,
        "too_large": 2,
        "too_long": 1,
        "cached": 1,
    }
    site.settle()
    assert site.traffic()["unfollowed"] == {
        "too_large": 1,
        "too_long": 1,
        "malformed": 2,
        "unknown_endpoint": 1,
    }
    assert not vendor.ours


def test_a_vendor_that_breaks_off_is_not_made_to_look_whole(http, site, vendor):
    async def break_off(request):
        await asyncio.sleep(0.2)
        request.transport.abort()

    streams(vendor, event("a"), break_off)
    with pytest.raises(httpx.TransportError):
        raw(http, json=question())
    eventually(lambda: site.traffic()["skipped"] == {"cut": 1})
    assert len(vendor.received) == 1


@pytest.mark.parametrize("first", [b"", event("a")], ids=["before the first byte", "mid-answer"])
def test_a_client_that_leaves_frees_the_vendor_and_gets_no_plant(http, site, vendor, first):
    freed = threading.Event()

    async def hang(request, record):
        if first:
            await (response := web.StreamResponse()).prepare(request)
            await response.write(first)
        try:
            await asyncio.sleep(3600)
        finally:
            freed.set()

    vendor.override = hang
    with pytest.raises(httpx.ReadTimeout):
        raw(http, json=question(), timeout=1)
    assert freed.wait(5)
    eventually(lambda: site.traffic()["skipped"] == {"cut": 1})


@pytest.mark.parametrize(
    "victim",
    [
        "gateway.tracker.Tracker.begin",
        "gateway.tracker.Tracker.borrow",
        "gateway.tracker.Tracker.end",
        "vendor.holds.Holds.observe",
        "vendor.accounts.Accounts.behind",
        "dialects.base.Dialect.fork",
    ],
)
def test_a_fault_in_our_code_never_touches_the_reply(site, vendor, listener, victim):
    module, name, method = f"dye4ai_proxy.{victim}".rsplit(".", 2)
    program = f"""
from {module} import {name}
from dye4ai_proxy.cli import main
def fail(*arguments):
    raise RuntimeError({PRIVATE!r})
{name}.{method} = fail
main(["serve"])
"""
    site.start()
    site.serve(command=[sys.executable, "-c", program])
    streams(vendor, STREAM[:30], lambda _: asyncio.sleep(0.05), STREAM[30:])
    with site.http(listener) as http:
        assert raw(http, json=question())[1] == STREAM
    eventually(lambda: "RuntimeError" in site.log_file.read_text())
    assert PRIVATE not in site.log_file.read_text()


def test_with_the_ledger_locked_traffic_flows_and_nothing_is_planted(http, site, vendor):
    lock = sqlite3.connect(site.home / "ledger.db")
    lock.execute("BEGIN IMMEDIATE")
    while "database is locked" not in site.log_file.read_text():
        assert ORDINARY_ANSWER in str(http.post(CHAT, json=question(), timeout=3).json())
        time.sleep(0.5)
    assert not vendor.ours
    lock.close()
    http.post(CHAT, json=question())
    eventually(lambda: vendor.plants)


def test_a_vendor_with_a_bad_certificate_gets_nothing(site, vendor, listener):
    site.configure(acme={"ca_file": None})
    site.start("--mode", "standalone")
    site.serve()
    with site.http(listener) as http:
        assert http.post(CHAT, json=question()).status_code == 502
    assert "certificate did not verify" in eventually(lambda: site.campaign()["problems"])[0]
    assert not vendor.received


@pytest.mark.parametrize("listed", [True, False])
def test_only_listed_vendors_are_decrypted(site, listed):
    if not listed:
        site.config["vendors"].clear()
        site.configure()
    site.serve()
    with MockVendor(tls=True).running() as other:
        its_root = ssl.create_default_context(cadata=other.authority.cert_pem.bytes().decode())
        with httpx.Client(proxy=f"http://{site.proxy}", verify=its_root) as http:
            assert http.post(other.url + CHAT, json=question()).status_code == 200


def test_a_client_that_does_not_trust_us_is_counted(site, vendor):
    site.serve()
    with httpx.Client(proxy=f"http://{site.proxy}") as http, pytest.raises(httpx.ConnectError):
        http.get(vendor.url)
    eventually(lambda: site.traffic()["unfollowed"] == {"ca_not_trusted": 1})


@pytest.mark.parametrize(
    ("path", "kind", "pieces"),
    [
        ("/api/chat", "application/x-ndjson", [b'{"done": false}\n', b'{"done": true}\n']),
        (
            "/model/m/converse-stream",
            "application/vnd.amazon.eventstream",
            [frame("messageStart", {}), frame("messageStop", {"stopReason": "end_turn"})],
        ),
    ],
)
def test_other_framings_are_not_buffered_either(http, vendor, path, kind, pieces):
    arrived = threading.Event()

    async def wait(_):
        assert await asyncio.to_thread(arrived.wait, 10)

    streams(vendor, pieces[0], wait, pieces[1], headers={"content-type": kind})
    with http.stream("POST", path, json=question()) as response:
        assert [arrived.set() or piece for piece in response.iter_raw()] == pieces


def test_headers_and_the_url_pass_as_they_are(http, vendor):
    async def answer(request, record):
        fields = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("location", "/elsewhere")]
        return web.Response(status=307, headers=fields, body=b"moved")

    vendor.override = answer
    target = "/model/arn%3Aaws%2Fm%3A0/converse?b=%2f&a=1+2"
    for name in ("accept", "accept-encoding", "user-agent"):
        del http.headers[name]
    for _ in range(2):
        http.cookies.clear()
        response = http.post(
            target, content=b"{}", headers=[("x-amz-date", "1"), ("x-amz-date", "2")]
        )
    assert (response.status_code, response.content) == (307, b"moved")
    assert response.headers.get_list("set-cookie") == ["a=1", "b=2"]
    got = vendor.received[-1]
    names = {name.lower() for name in got.headers} - {"connection"}
    assert names == {"host", "authorization", "x-amz-date", "content-length"}
    assert (got.target, got.headers.getall("x-amz-date")) == (target, ["1", "2"])
    assert got.headers["host"] == f"localhost:{vendor.port}"


def test_long_thinking_outlasts_the_time_out_on_pings_and_nothing_is_planted(
    site, vendor, listener
):
    async def think(_):
        await asyncio.sleep(1)
        assert not vendor.ours

    site.configure(proxy={"silence_seconds": 3})
    site.start()
    site.serve()
    pings = [step for _ in range(4) for step in (b": ping\n\n", think)]
    streams(vendor, *pings, think, STREAM)
    with site.http(listener) as http:
        assert raw(http, json=question())[1] == b": ping\n\n" * 4 + STREAM
        site.await_planted(1)
        streams(vendor, b": ping\n\n", lambda _: asyncio.sleep(20), STREAM)
        with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
            raw(http, json=question())


def test_odd_chunks_are_read_and_a_plant_with_no_usage_is_still_charged(http, site, vendor):
    odd = [
        b'data: {"choices": [], "model": ""}\n\n',
        event(TEXT),
        b'data: {"choices": [{"index": 0, "finish_reason": "stop"}]}\n\n',
        b'data: {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 4}}\n\n',
        b"data: [DONE]\n\n",
    ]

    async def answer(request, record):
        return web.Response(body=STREAM if record.is_ours else b"".join(odd))

    vendor.override = answer
    http.post(CHAT, json=question())
    site.await_planted(1)
    assert vendor.ours[0].json["messages"][1]["content"] == TEXT
    assert 50 < site.traffic()["spent_today"]["tokens"] < 250


def test_a_client_that_expects_100_gets_one_and_the_vendor_is_not_asked(site, vendor, listener):
    site.serve()
    waiting = ["-H", "Expect: 100-continue", "--expect100-timeout", "60", "--max-time", "20", "-i"]
    shown = site.curl(listener, CHAT, question(), *waiting)
    assert shown.count(" 100 Continue") == 1
    assert "Here is what I think" in shown
    assert "expect" not in vendor.received[0].headers


def test_a_dropped_request_is_never_resent_and_no_key_is_logged(site, vendor, listener):
    async def fail(request, record):
        if record.json["model"] == "drop":
            request.transport.abort()
        await asyncio.sleep(4 * (record.json["model"] == "hang"))
        return web.json_response({"error": f"Bad key {PERSONAL_KEY}"}, status=400)

    vendor.override = fail
    site.configure(proxy={"silence_seconds": 1})
    site.start()
    site.serve()
    headers = dict.fromkeys(("x-api-key", "api-key", "x-goog-api-key"), PERSONAL_KEY)
    statuses = []
    with site.http(listener, PERSONAL_KEY) as http:
        for model in ("refuse", "drop", "hang"):
            with suppress(httpx.TransportError):
                target = f"{CHAT}?key={PERSONAL_KEY}"
                statuses += [http.post(target, json={"model": model}, headers=headers).status_code]
    with socket.create_connection(getattr(site, listener)) as broken:
        broken.sendall(f"GET /?key={PERSONAL_KEY} HTTP/9\r\nx y: {PERSONAL_KEY}\r\n\r\n".encode())
        broken.recv(1000)
    site.stop()
    assert statuses[:2] == [400, 502]
    assert len(vendor.received) == 3
    assert PERSONAL_KEY.encode() not in site.everything_written()


def test_a_cache_that_answers_probes_with_a_plants_reply_is_confounded(http, site, vendor):
    http.post(CHAT, json=question())
    site.await_planted(1)
    streams_reply = event(vendor.plants[0].turns[-2].text) + END

    async def cache(request, record):
        return web.Response(body=streams_reply, headers={"x-litellm-cache-key": "k"})

    vendor.override = cache
    assert site.probe()["verdict"] == "confounded"


def test_the_base_url_names_its_vendors_and_reaches_no_other_host(site, vendor):
    site.serve()
    for path in ("/v1/chat/completions", "/acme@127.0.0.1:1/", "/acme.test/", "/"):
        response = httpx.post(f"http://{site.base_url}{path}", trust_env=False)
        assert response.status_code == 404
        assert "Listed: acme" in response.json()["error"]["message"]
    assert not vendor.received
