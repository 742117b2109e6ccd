"""Alerts and audit events, at a real webhook and a real syslog socket."""

import json
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from dye4ai_proxy.admin import alerts
from dye4ai_proxy.ledger import Ledger, campaigns, events
from support import eventually
from support.records import CONFIG, plant, run_round, started
from support.vendor import COMPANY_KEY, PRIVATE, PROBE_KEY, MockVendor


@pytest.fixture
def hook(site):
    """A webhook that fails once, as they do."""

    async def take(request, record):
        return web.Response(status=503 if len(hook.received) == 1 else 200)

    with MockVendor(tls=False).running() as hook:
        hook.override = take
        hook.titles = lambda: [one.json["title"] for one in hook.received[1:]]
        site.env["HOOK"] = f"json://127.0.0.1:{hook.port}/password-in-the-path"
        site.configure(alerts={"notify_env": "HOOK"})
        yield hook


def test_each_change_is_told_once_and_the_siem_gets_every_event_with_no_text(site, vendor, hook):
    with socket.socket(type=socket.SOCK_DGRAM) as siem:
        siem.bind(("127.0.0.1", 0))
        siem.settimeout(20)
        site.configure(alerts={"syslog": f"udp://127.0.0.1:{siem.getsockname()[1]}"})
        site.start(plants=1)
        site.serve("--json-logs")
        site.chat()
        site.await_planted(1)
        site.probe()
        eventually(lambda: hook.titles() == ["Dye4AI, acme: not detected"])
        vendor.recalls = "training"
        site.probe()
        eventually(lambda: len(hook.titles()) == 2)
        site.probe()
        site.stop()
        site.run("pause")
        site.run("resume")
        site.export()
        site.serve("--json-logs")
        lines = [siem.recv(9000).decode() for _ in range(11)]
    site.settle()
    assert hook.titles()[1:] == ["Dye4AI, acme: detected"]
    assert hook.received[-1].json["type"] == "failure"
    told = [json.loads(line[line.index("{") :]) for line in lines]
    assert " ".join(event["event"] for event in told) == (
        "started planted probed alert probed alert probed paused resumed ended exported"
    )
    assert [line[:6] for line in lines[4:6]] == ["<110>1", "<106>1"]
    logged = [json.loads(line) for line in site.log_file.read_text().splitlines()]
    assert [line["number"] for line in logged if "event" in line] == list(range(1, 12))
    secret = vendor.plants[0].turns[-2].text.partition(" are ")[2]
    for private in (PRIVATE, COMPANY_KEY, PROBE_KEY, secret, "password-in-the-path"):
        assert private not in f"{lines} {logged} {[one.body for one in hook.received]}"


@pytest.mark.parametrize(("status", "title"), [(401, "dead key"), (400, "probes failing")])
def test_probes_that_fail_are_news_once_and_so_is_their_return(site, vendor, hook, status, title):
    async def refuse(request, record):
        return web.Response(status=status) if record.key == PROBE_KEY else None

    vendor.override = refuse
    site.start()
    site.serve("--no-proxy")
    for _ in range(2):
        site.probe()
        eventually(hook.titles)
    assert "is blind" in site.get("/").text
    vendor.override = None
    site.probe()
    eventually(lambda: "has cleared" in hook.received[-1].json["message"])
    assert hook.titles() == [f"Dye4AI, acme: {title}"] * 2


async def test_silence_becomes_blindness_only_after_days(tmp_path, monkeypatch):
    async def raised(days):
        monkeypatch.setattr(time, "time", lambda: start + days * 86_400)
        last = await ledger.read(events.last_number)
        await ledger.write(alerts.review, CONFIG)
        found = await ledger.read(events.after, last)
        return [(event.details["cause"], event.details["severity"]) for event in found]

    start = time.time()
    async with Ledger.open(tmp_path / "ledger.db") as ledger:
        campaign = await ledger.write(started, plants=1)
        assert await raised(3.9) == []
        assert await raised(4.1) == [("no_plants", "warning")]
        assert await raised(5) == []
        await ledger.write(plant, campaign)
        assert await raised(5) == [("no_plants", "info")]
        await ledger.write(campaigns.set_paused, True)
        assert await raised(11.1) == [("probes_failing", "warning")]
        assert "dye4ai resume" in (await ledger.read(events.latest, 1))[0].message
        await ledger.write(campaigns.set_paused, False)
        await ledger.write(run_round, campaign, "No idea.")
        assert await raised(11.1) == [("verdict", "info"), ("probes_failing", "info")]


@pytest.mark.parametrize("scheme", ["tcp", "tls", "unix"])
def test_doctor_sends_a_test_over_each_kind_of_syslog(site, vendor, tmp_path, scheme):
    if scheme == "unix":
        (server := socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(f"{tmp_path}/log")
        address = f"unix:{tmp_path}/log"
    else:
        server = socket.create_server(("127.0.0.1", 0))
        address = f"{scheme}://localhost:{server.getsockname()[1]}"

    def receive():
        if scheme == "unix":
            return server.recv(9000)
        stream, _ = server.accept()
        with tls.wrap_socket(stream, server_side=True) if scheme == "tls" else stream as reading:
            count, _, line = reading.recv(9000).partition(b" ")
        assert int(count) == len(line)
        return line

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    vendor.authority.issue_cert("localhost").configure_cert(tls)
    site.env["SSL_CERT_FILE"] = str(site.home / "vendor-root.pem")
    site.configure(alerts={"syslog": address})
    server.settimeout(20)
    with server, ThreadPoolExecutor() as pool:
        line = pool.submit(receive)
        assert "A test was sent to syslog" in site.run("doctor", "--test-alert")
        assert b"This is a test" in line.result()
    assert "Cannot reach syslog" in site.attempt("doctor", "--test-alert").stdout
