"""Workers, logins, reloads and shutdowns, none of which may cut a stream."""

import asyncio
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2 as httpx
import psutil
import pytest

from dye4ai_proxy.keychain import Login
from support import eventually, listens
from support.site import Site, question
from support.streams import CHAT, STREAM, raw, streams
from support.vendor import COMPANY_KEY, MockVendor


@contextmanager
def streams_held_open(site, count=3):
    """Begin streams through both listeners. They end, whole, only once the block has."""
    release = threading.Event()

    async def wait(_):
        while not release.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    def read(listener):
        with site.http(listener) as http:
            return raw(http, json=question())[1]

    streams(site.vendor, STREAM[:9], wait, STREAM[9:])
    expected = len(site.vendor.received) + 2 * count
    with ThreadPoolExecutor(2 * count) as pool:
        replies = pool.map(read, ["proxy", "base_url"] * count)
        eventually(lambda: len(site.vendor.received) >= expected)
        site.vendor.override = None
        try:
            yield
        finally:
            release.set()
        assert set(replies) == {STREAM}


def test_a_reload_reaches_every_worker_a_bad_one_none_and_no_stream_is_cut(site, vendor):
    site.configure(proxy={"workers": 2})
    site.serve("--json-logs")
    file, old_trust = site.home / "config.toml", site.trust()
    with streams_held_open(site), MockVendor(tls=True).running(listen="127.0.0.1") as second:
        file.write_text("[dye]\nidle_second = 1")
        site.process.send_signal(signal.SIGHUP)
        eventually(lambda: "old settings stay in force" in site.log_file.read_text())
        for changes, message in (
            ({"acme": {"api_key_env": "UNSET"}}, "UNSET, which"),
            ({"acme": {"api_key_env": "ACME_KEY"}, "proxy": {"workers": 3}}, "Restart it"),
        ):
            site.configure(**changes)
            assert message in site.attempt("reload").stderr
        site.configure(proxy={"workers": 2})
        site.chat(4)

        second.authority.cert_pem.write_to_path(site.home / "second.pem")
        site.run("vendor", "add", "openai", "--url", second.url, "--key-env", "ACME_KEY")
        site.run("config", "set", "vendors.openai.ca_file", "second.pem")
        site.run("reload")
        for _ in range(8):
            for url, options in (
                (f"http://{site.base_url}/openai", {"verify": False}),
                (second.url, {"proxy": f"http://{site.proxy}", "verify": old_trust}),
            ):
                assert httpx.get(f"{url}/v1/models", **options).status_code == 200
    assert site.stop() == 0
    lines = [json.loads(line) for line in site.log_file.read_text().splitlines()]
    assert len({line["pid"] for line in lines}) == 2
    assert site.status()["vendors"][1]["requests_seen"] == 16


def test_a_shutdown_frees_the_ports_at_once_and_lets_streams_end(site):
    site.configure(proxy={"workers": 2})
    site.serve()
    with streams_held_open(site):
        site.process.terminate()
        eventually(lambda: not any(map(listens, (site.proxy, site.base_url, site.admin))))
        site.settle()
        assert site.process.poll() is None
    assert site.process.wait(10) == 0


def test_a_stream_that_never_ends_holds_up_a_shutdown_only_so_long(site, vendor, listener):
    site.configure(proxy={"drain_seconds": 1})
    site.serve()
    streams(vendor, STREAM[:9], lambda _: asyncio.sleep(3600))
    with site.http(listener) as http, http.stream("POST", CHAT, json=question()) as response:
        assert site.stop() == 0
        with pytest.raises(httpx.TransportError):
            response.read()


def test_a_dead_worker_is_replaced_and_none_outlives_the_first(site, tmp_path):
    site.configure(proxy={"workers": 2})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        site.env["NOTIFY_SOCKET"] = f"@dye4ai-{site.admin.port}"
        systemd.bind(site.env["NOTIFY_SOCKET"].replace("@", "\0"))
        systemd.settimeout(10)
        site.serve()
        assert systemd.recv(100) == b"READY=1"
    assert "address already in use" in site.attempt("serve").stderr
    first = psutil.Process(site.process.pid)
    (worker,) = first.children()
    (site.home / "config.toml").write_text("half an edit")
    worker.kill()
    (successor,) = eventually(lambda: [one for one in first.children() if one != worker])
    eventually(lambda: sum(c.status == "LISTEN" for c in successor.net_connections()) == 2)
    site.stop(kill=True)
    eventually(lambda: not listens(site.proxy) and not listens(site.base_url), 5)


def test_a_proxy_login_is_asked_of_everyone_and_never_reaches_the_vendor(site, vendor):
    site.env["LOGIN"] = "staff:p@ss:w/d"
    site.configure(proxy={"login_env": "LOGIN"})
    site.serve()
    base, key = f"http://{site.base_url}/acme", {"authorization": f"Bearer {COMPANY_KEY}"}

    def statuses(login):
        field = {"proxy-authorization": Login(login).header} if login else {}
        proxy = httpx.Proxy(f"http://{site.proxy}", headers=field)
        yield httpx.post(base + CHAT, json=question(), headers=key | field).status_code
        with httpx.Client(proxy=proxy, verify=site.trust()) as http:
            yield http.get(f"http://{site.admin}/healthz").status_code
            try:
                yield http.post(vendor.url + CHAT, json=question(), headers=key).status_code
            except httpx.ProxyError as refusal:
                yield int(str(refusal)[:3])

    assert [*statuses(None), *statuses("staff:guess")] == [407] * 6
    assert not vendor.received
    assert list(statuses("staff:p@ss:w/d")) == [200] * 3
    assert not any("proxy-authorization" in one.headers for one in vendor.received)


def test_a_round_that_falls_due_with_no_network_waits_for_it_and_costs_nothing(tmp_path, request):
    with MockVendor(tls=False).running() as vendor:
        site = Site(tmp_path, vendor)
    request.addfinalizer(site.stop)
    site.configure(dye={"probe_every_seconds": 1})
    site.start()
    site.serve("--no-proxy")
    assert "cannot be reached" in eventually(lambda: site.campaign()["problems"])[0]
    assert (site.campaign()["looks"], site.traffic()["spent_today"]["requests"]) == (0, 0)
    with vendor.running(port=vendor.port):
        first = eventually(lambda: site.campaign()["last_round"])[0]
    assert (first["clean"], first["invalid"]) == (20, 0)
