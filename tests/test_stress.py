"""Whatever breaks around the daemon, the ledger loses nothing and bystanders' replies are whole."""

import asyncio
import gzip
import os
import socket
import sqlite3
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psutil
from aiohttp import web

from support import eventually, in_own_network
from support.kills import survive_kills
from support.site import Site, question
from support.streams import CHAT, STREAM, raw


@contextmanager
def bystanders(site, trouble=None):
    """Employees stream through both listeners all the while. `trouble` answers everyone else."""
    done = threading.Event()

    async def answer(request, record):
        if "bystander" not in request.headers:
            return await trouble(request, record) if trouble else None
        await (response := web.StreamResponse()).prepare(request)
        for start in range(0, len(STREAM), 40):
            await response.write(STREAM[start : start + 40])
            await asyncio.sleep(0.04)
        return response

    def work(listener):
        replies = []
        with site.http(listener) as http:
            while not (done.is_set() and replies):
                replies.append(raw(http, json=question(), headers={"bystander": "1"})[1])
        return set(replies)

    site.vendor.override = answer
    with ThreadPoolExecutor() as pool:
        seen = pool.map(work, ["proxy", "base_url"])
        try:
            yield
        finally:
            done.set()
        assert list(seen) == [{STREAM}] * 2


def planting_goes_on(site):
    planted = site.campaign()["planted"]
    eventually(lambda: site.campaign()["planted"] > planted)


def planting_has_stopped(site):
    site.settle()
    sent = len(site.vendor.ours)
    site.settle()
    assert len(site.vendor.ours) == sent


def test_kills_at_random_moments_lose_and_double_nothing(site):
    met = survive_kills(site, 5, seed=1)
    assert {"plants", "pauses", "budgets"} <= met.keys()


@in_own_network
def test_a_full_disk_stops_planting_but_no_traffic_and_no_restart(tmp_path, vendor, request):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    request.addfinalizer((site := Site(disk, vendor)).stop)
    site.log_file = tmp_path / "daemon.log"
    site.configure(alerts={"blind_after_seconds": 1})
    site.start(plants=1000)
    site.serve()
    with bystanders(site):
        planting_goes_on(site)
        # While the daemon holds the ledger open, its log only grows.
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(2**23))
        eventually(lambda: "the audit is blind. Cannot use the ledger" in site.log_file.read_text())
        planting_has_stopped(site)
    site.stop(kill=True)
    with suppress(OSError):
        (disk / "more").write_bytes(bytes(2**23))
    site.serve()
    with bystanders(site):
        site.settle()
        for name in ("filler", "more"):
            (disk / name).unlink()
        planting_goes_on(site)
    assert site.verify(site.export())["planted"] > 1


def test_a_ledger_that_is_lost_or_damaged_is_not_written_to_or_replaced(site, tmp_path):
    site.start(plants=1000)
    site.serve()
    ledger = site.home / "ledger.db"
    with bystanders(site):
        planting_goes_on(site)
        with closing(sqlite3.connect(ledger)) as source:
            source.execute("VACUUM INTO ?", [str(tmp_path / "saved.db")])
        for file in site.home.glob("ledger.db*"):
            file.unlink()
        planting_has_stopped(site)
        assert not ledger.exists()
        ledger.write_text("damaged " * 200)
        eventually(lambda: "not a database" in site.log_file.read_text())
        assert "Cannot use the ledger" in site.attempt("status").stderr
        (tmp_path / "saved.db").replace(ledger)
        planting_goes_on(site)


def test_a_clock_that_jumps_a_year_ahead_and_back_stalls_nothing(site, vendor, tmp_path):
    program = f"""
import os, time
from dye4ai_proxy.cli import main
real = time.time
time.time = lambda: real() + 365 * 86400 * os.path.exists({str(tmp_path / "ahead")!r})
main(["serve"])
"""
    site.configure(dye={"gap_seconds": 0.5, "probe_every_seconds": 2, "renew_every_seconds": 0})
    site.start(plants=1000)
    site.serve(command=[sys.executable, "-c", program])
    with bystanders(site):
        for jump in (lambda: None, (tmp_path / "ahead").touch, (tmp_path / "ahead").unlink):
            jump()
            site.settle()
            rounds = len(site.events("probed"))
            planting_goes_on(site)
            eventually(lambda rounds=rounds: len(site.events("probed")) > rounds)
    assert site.verify(site.export())["verdict"] != "detected"


def test_a_vendor_that_hangs_resets_and_rate_limits_us_harms_no_one(site):
    async def trouble(request, record):
        match len(site.vendor.ours) % 4:
            case 0:
                return web.Response(status=429, headers={"retry-after": "0.2"})
            case 1:
                await asyncio.sleep(3600)
            case 2:
                request.transport.abort()
                return web.Response()
        return None

    site.configure(proxy={"silence_seconds": 2})
    site.start(plants=1000)
    site.serve()
    with bystanders(site, trouble):
        eventually(lambda: site.campaign()["planted"] >= 2 and site.traffic()["skipped"])
    site.stop()
    assert len(site.vendor.ours) <= site.traffic()["spent_today"]["requests"]


def test_slow_and_vanishing_clients_bombs_and_deep_json_harm_no_one(site, vendor, listener):
    flood, bomb = os.urandom(2**20), gzip.compress(gzip.compress(bytes(2**27), 1))

    async def trouble(request, record):
        if "flood" in request.headers:
            (response := web.StreamResponse()).force_close()
            await response.prepare(request)
            for _ in range(150):
                await response.write(flood)
            return response
        if "bomb" in request.headers:
            return web.Response(body=bomb, headers={"content-encoding": "gzip, gzip"})
        return web.Response(body=b'{"choices":' + b"[" * 10**5 + b"]" * 10**5 + b"}")

    site.start(plants=1000)
    site.serve()
    daemon = psutil.Process(site.process.pid)
    with bystanders(site, trouble), site.http(listener) as http:
        time.sleep(0.5)
        memory, files = daemon.memory_info().rss, daemon.num_fds()
        with http.stream("GET", "/files", headers={"flood": "1"}) as slow:
            time.sleep(2)
            assert daemon.memory_info().rss - memory < 40 * 2**20
            assert sum(map(len, slow.iter_raw())) == 150 * len(flood)
        for _ in range(10):
            with http.stream("POST", CHAT, json=question(), headers={"flood": "1"}):
                pass
            with socket.create_connection(getattr(site, listener)) as rude:
                rude.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                rude.sendall(
                    b"POST /acme/v1/chat/completions HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"
                )
        for path in (CHAT, "/v1/responses"):
            assert raw(http, path=path, json=question(), headers={"bomb": "1"})[1] == bomb
            deep = b'{"messages": [' + b'{"a":' * 10**5 + b"1" + b"}" * 10**5 + b"]}"
            for body, coding in ((deep, "identity"), (bomb, "gzip, gzip"), (b"{}", "identity")):
                reply = raw(http, path=path, content=body, headers={"content-encoding": coding})
                assert len(reply[1]) > 2 * 10**5
        eventually(lambda: daemon.num_fds() <= files + 6)
    assert "failed" not in site.log_file.read_text().replace("failed. The", "")
