"""Many streams at once, and memory that levels off."""

import asyncio
import subprocess

import aiohttp
import httpx2 as httpx
import hypercorn.asyncio
import pytest
from aiohttp import web

from dye4ai_proxy.listening import free_addresses
from support import eventually
from support.site import question
from support.streams import CHAT, STREAM, TEXT, streams
from support.vendor import COMPANY_KEY


@pytest.mark.parametrize(("count", "http2"), [(20, True), (150, False)])
async def test_many_slow_streams_run_at_once(site, vendor, listener, count, http2):
    async def wait_for_all(_):
        async with asyncio.timeout(20):
            while len(vendor.received) < count:  # noqa: ASYNC110
                await asyncio.sleep(0.1)

    await asyncio.to_thread(site.serve)
    streams(vendor, STREAM[:9], wait_for_all, STREAM[9:])
    url, options = site.route(listener)
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(http2=http2, limits=limits, timeout=30, **options) as http:
        replies = await asyncio.gather(*(http.post(url + CHAT, json={}) for _ in range(count)))
    assert {reply.content for reply in replies} == {STREAM}


async def test_a_vendor_that_allows_two_streams_only_queues_the_rest(site, vendor, listener):
    async def app(scope, receive, send):
        if scope["type"] == "http":
            versions.add(scope["http_version"])
            await send({"type": "http.response.start", "status": 200})
            await asyncio.sleep(0.1)
            await send({"type": "http.response.body", "body": STREAM})

    (address,), versions, stop = free_addresses(1), set(), asyncio.Event()
    leaf = site.home / "h2.pem"
    vendor.authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(leaf)
    config = hypercorn.Config.from_mapping(
        bind=str(address), certfile=leaf, keyfile=leaf, h2_max_concurrent_streams=2
    )
    server = asyncio.create_task(hypercorn.asyncio.serve(app, config, shutdown_trigger=stop.wait))
    vendor.url = f"https://localhost:{address.port}"
    site.configure(acme={"url": vendor.url})
    await asyncio.to_thread(site.serve)
    url, options = site.route(listener)
    async with httpx.AsyncClient(http2=True, timeout=30, **options) as http:
        await http.get(url)
        replies = await asyncio.gather(*(http.post(url + CHAT, json={}) for _ in range(10)))
    await asyncio.to_thread(site.stop)
    stop.set()
    await server
    assert {reply.content for reply in replies} == {STREAM}
    assert versions == {"2" if listener == "proxy" else "1.1"}


def resident_megabytes(process):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024


async def test_a_websocket_is_relayed_counted_and_not_kept(site, vendor, listener):
    async def echo(request, record):
        socket = web.WebSocketResponse(protocols=["v2"], compress=False)
        await socket.prepare(request)
        async for message in socket:
            if message.data == "bye":
                await socket.close(code=4001)
            else:
                send = socket.send_str if isinstance(message.data, str) else socket.send_bytes
                await send(message.data)
        return socket

    vendor.override = echo
    await asyncio.to_thread(site.serve)
    url, options = site.route(listener)
    way = {"proxy": options.get("proxy"), "ssl": options.get("verify", True)}
    async with (
        aiohttp.ClientSession(headers={"authorization": f"Bearer {COMPANY_KEY}"}) as session,
        session.ws_connect(f"{url}/v1/responses", protocols=["v1", "v2"], **way) as socket,
    ):
        await socket.send_str(TEXT)
        assert (await socket.receive_str(), socket.protocol) == (TEXT, "v2")
        before, block = resident_megabytes(site.process), bytes(2**18)
        for _ in range(200):
            await socket.send_bytes(block)
            assert await socket.receive_bytes() == block
        assert resident_megabytes(site.process) - before < 40
        await socket.send_str("bye")
        assert (await socket.receive()).data == 4001
    assert vendor.received[0].key == COMPANY_KEY
    await asyncio.to_thread(eventually, lambda: site.traffic()["unfollowed"] == {"websocket": 1})


def test_memory_levels_off_under_more_conversations_than_the_tap_holds(site, vendor, listener):
    async def forget(request, record):
        vendor.received.clear()
        return web.Response(body=STREAM)

    vendor.override = forget
    site.configure(dye={"idle_seconds": 600})
    site.start()
    site.serve()
    sizes = []
    with site.http(listener) as http:
        for _ in range(2):
            for _ in range(250):
                http.post(CHAT, json=question(padding="x" * 400_000)).raise_for_status()
            sizes.append(resident_megabytes(site.process))
    assert sizes[1] - sizes[0] < 40
    eventually(lambda: site.traffic()["unfollowed"].get("tap_full", 0) > 300)
