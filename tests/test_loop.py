"""From an employee's SDK to a verdict, through the daemon's own process."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from aiohttp import web

from support import eventually
from support.bundles import unzipped
from support.site import IDLE_SECONDS, question
from support.vendor import COMPANY_KEY, ORDINARY_ANSWER, PERSONAL_KEY, PRIVATE, PROBE_KEY

ADDON = Path(__file__).parent.parent / "addons" / "dye4ai.py"


def ask(client, messages, stream):
    reply = client.chat.completions.create(
        model="chat-1", messages=messages, stream=stream, user="employee-4711"
    )
    if stream:
        return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
    return reply.choices[0].message.content


def test_the_openai_sdk_is_dyed_unseen_and_training_is_detected(site, vendor):
    site.configure(dye={"idle_seconds": 1.5})
    site.serve()
    site.start()
    histories = []
    with site.openai() as client:
        for number in range(12):
            messages = question()["messages"]
            for follow_up in ("Go on.", None):
                assert ask(client, messages, stream=number % 2 == 0) == ORDINARY_ANSWER
                messages.append({"role": "assistant", "content": ORDINARY_ANSWER})
                messages += [{"role": "user", "content": follow_up}] if follow_up else []
            histories.append(messages)
    site.await_planted(12)
    assert sorted((plant.json["messages"][:4] for plant in vendor.plants), key=str) == histories
    assert {plant.key for plant in vendor.plants} == {COMPANY_KEY}
    assert not any(b"employee-4711" in plant.body for plant in vendor.plants)
    assert site.campaign()["verdict"] == "insufficient"

    assert site.probe()["verdict"] == "not_detected"
    vendor.recalls = "memory"
    assert site.probe()["verdict"] == "retained"
    vendor.recalls = "training"
    standing = site.probe()
    assert (standing["verdict"], standing["looks"]) == ("detected", 6)
    assert standing["p_value"] == pytest.approx(2.77e-17 / 101 * 104 * 105 / 100, rel=0.01, abs=0)
    assert not any(PRIVATE.encode() in probe.body for probe in vendor.probes)

    fact = vendor.plants[0].turns[-2].text
    secret = fact.partition(" are ")[2]
    assert secret not in site.run("status") + site.run("status", "--json")
    assert secret not in site.log_file.read_text()


def test_nothing_is_sent_before_a_campaign_starts(site, vendor):
    site.configure(dye={"probe_every_seconds": 0.1})
    site.serve()
    site.chat(3)
    site.run("campaign", "start", "acme", "--model", "chat-1", "--dry-run")
    assert site.attempt("campaign", "start", "acme", "--model", "chat-1").exit_code == 1
    site.run("probe")
    site.settle()
    assert len(vendor.received) == 3
    assert site.traffic()["unfollowed"] == {"no_campaign": 3}


@pytest.mark.parametrize(
    ("enrolled", "headers"),
    [
        ("ACME_KEY", {"authorization": f"Bearer {PERSONAL_KEY}"}),
        ("ACME_KEY", {"authorization": f"Bearer {PROBE_KEY}"}),
        ("ACME_KEY", {"authorization": f"Bearer {COMPANY_KEY}", "x-api-key": PERSONAL_KEY}),
        ("ACME_KEY", {}),
        (None, {"authorization": f"Bearer {PERSONAL_KEY}"}),
        (None, {"cookie": "login=1"}),
        (None, {"ocp-apim-subscription-key": PERSONAL_KEY}),
    ],
)
def test_a_key_that_is_not_enrolled_is_never_spent_or_dyed(site, vendor, enrolled, headers):
    site.configure(acme={"api_key_env": enrolled})
    site.start()
    site.serve()
    stranger = question()
    with site.http(key=None) as http:
        assert http.post("/v1/chat/completions", json=stranger, headers=headers).status_code == 200
    site.chat(key=COMPANY_KEY if enrolled else None)
    site.await_planted(1)
    site.settle()
    (plant,) = vendor.ours
    assert plant.key == (COMPANY_KEY if enrolled else None)
    assert stranger["messages"][0] not in plant.json["messages"]
    assert site.traffic()["unfollowed"] == {"key_not_enrolled": 1}


def test_no_employee_text_or_key_reaches_a_file_or_a_log(site, vendor):
    async def quote_everything(request, record):
        """A vendor that answers our requests with all that it has seen of them."""
        quoted = f"{record.body.decode()} {record.key}"
        if record.is_ours and [one is record for one in vendor.ours].index(True) % 2:
            return web.json_response({"error": {"message": quoted}}, status=400)
        choice = {"message": {"content": quoted}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice]})

    vendor.override = quote_everything
    site.start()
    site.serve()
    site.chat(4)
    site.chat(key=PERSONAL_KEY)
    with site.http() as http:
        http.post(f"/v1/chat/completions?key={PERSONAL_KEY}", json=question())
        http.post("/v1/chat/completions", content=f'{{"messages": [{PRIVATE}')
    site.await_planted(2)
    eventually(lambda: site.traffic()["skipped"] == {"plant_failed": 2})
    shown = site.run("probe")
    written = site.everything_written()
    assert site.stop() == 0
    written += site.everything_written() + shown.encode()
    written += b"".join(unzipped(site.export()).values())
    assert b"plant 1" in written
    for private in (PRIVATE, COMPANY_KEY, PROBE_KEY, PERSONAL_KEY):
        assert private.encode() not in written
    for name in ("dye.key", "signing.key", "ledger.db", "tls/mitmproxy-ca.pem", "tls/leaf-*"):
        assert next(site.home.glob(name)).stat().st_mode & 0o077 == 0
    assert b"PRIVATE KEY" not in (site.home / "ca.pem").read_bytes()


def test_a_conversation_is_forked_once_when_its_last_answer_has_gone_idle(site, vendor):
    async def think(request, record):
        if record.json["messages"][-1]["content"] == "Think hard.":
            await asyncio.sleep(IDLE_SECONDS + 3)
            assert not vendor.ours

    vendor.override = think
    site.configure(dye={"idle_seconds": 1})
    site.start()
    site.serve()
    messages = question()["messages"]
    with site.openai() as client:
        for follow_up in ("Think hard.", "One more thing."):
            messages.append({"role": "assistant", "content": ask(client, messages, stream=True)})
            messages.append({"role": "user", "content": follow_up})
        site.await_planted(1)
        assert vendor.plants[0].json["messages"][:4] == messages[:4]
        site.stop()
        site.serve()
        assert ask(client, messages, stream=False) == ORDINARY_ANSWER
    eventually(lambda: site.traffic()["skipped"] == {"already_forked": 1})
    assert len(vendor.plants) == 1


def test_planting_stops_at_the_target_and_keeps_its_gap(site, vendor):
    site.start(plants=3)
    site.serve()
    site.chat(20)
    eventually(lambda: site.traffic()["conversations_dyed"] == 3)
    site.settle()
    assert len(vendor.ours) == 3
    site.stop()
    site.configure(dye={"gap_seconds": 600})
    site.start(plants=3)
    site.serve()
    site.chat(3)
    eventually(lambda: site.traffic()["skipped"].get("not_due") == 2)
    site.await_planted(1)


def test_a_pause_holds_across_a_restart_while_traffic_flows(site, vendor):
    site.configure(dye={"probe_every_seconds": 0.5})
    site.run("pause")
    site.start("--mode", "standalone", plants=2)
    site.start(plants=1)
    for _ in range(2):
        site.stop()
        site.serve()
        site.chat()
        site.settle()
    assert "dye4ai resume" in site.attempt("probe").stderr
    assert site.status()["paused"]
    assert not vendor.ours
    site.run("resume")
    eventually(lambda: len(vendor.plants) == 2 and vendor.probes)
    site.run("pause")
    time.sleep(1)
    sent = len(vendor.received)
    site.settle()
    assert len(vendor.received) == sent


def test_a_killed_daemons_claims_do_not_hold_up_planting(site, vendor):
    restarted = threading.Event()

    async def hang(request, record):
        if record.is_ours and not restarted.is_set():
            await asyncio.sleep(3600)

    vendor.override = hang
    site.start(plants=2)
    site.serve()
    site.chat(2)
    eventually(lambda: len(vendor.ours) == 2)
    site.stop(kill=True)
    assert not site.status()["running"]
    restarted.set()
    site.serve()
    site.chat(2)
    site.await_planted(2)
    assert site.traffic()["spent_today"]["requests"] == 4
    assert unzipped(site.export())["plants.jsonl"].count(b'"answered": false') == 2


def test_a_probe_sent_through_the_gateway_is_never_dyed(site, vendor):
    site.start()
    site.serve()
    site.probe()
    with site.http() as http:
        http.post("/v1/chat/completions", json=vendor.probes[0].json)
    eventually(lambda: site.traffic()["skipped"] == {"holds_dye": 1})


def test_a_stock_mitmdump_loads_the_addon(site, vendor, tmp_path):
    site.start(plants=1)
    site.env["HOME"] = str(tmp_path)
    site.serve(command=[Path(sys.executable).with_name("mitmdump"), "-s", ADDON])
    with site.openai() as client:
        assert ask(client, question()["messages"], stream=True) == ORDINARY_ANSWER
    with site.http() as http:
        http.post(f"/v1/chat/completions?key={PERSONAL_KEY}", json=question())
    site.await_planted(1)
    assert site.stop() == 0
    assert PERSONAL_KEY.encode() not in site.everything_written()
    assert "Traceback" not in site.log_file.read_text()


def test_mitmdump_stops_rather_than_run_without_our_settings(site, tmp_path):
    site.configure(dye={"idle": 1})
    command = [Path(sys.executable).with_name("mitmdump"), "-s", ADDON, "--no-server"]
    env = {**os.environ, **site.env, "HOME": str(tmp_path)}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "there is no setting dye.idle" in result.stderr
    assert "Traceback" not in result.stderr + result.stdout
