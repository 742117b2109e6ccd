"""An employee's bytes pass unchanged and at once, whatever the vendor or our own code does."""

import asyncio
import gzip
import json
import sqlite3
import ssl
import sys
import threading
import time
import zlib

import brotli
import httpx2 as httpx
import pytest
from aiohttp import web

from dye4ai_proxy.dialects.codings import zstd
from support import eventually
from support.site import question
from support.vendor import ORDINARY_ANSWER, PRIVATE, MockVendor

CHAT = "/v1/chat/completions"
TEXT = "né 雪 🦊 \u2028 \u0085 end"
CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}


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


@pytest.fixture(params=["proxy"])
def listener(request):
    return request.param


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
    for path, body in [(CHAT, huge), (CHAT, b"{nonsense"), (CHAT, b"[" * 10**5), ("/v2/x", b"{}")]:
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
    assert site.traffic()["unfollowed"] == {"too_large": 1, "malformed": 2, "unknown_endpoint": 1}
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
