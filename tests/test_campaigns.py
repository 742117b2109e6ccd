"""Standalone campaigns against vendors that behave well and badly."""

import json
import socket
import time

import pytest
from aiohttp import web

from support import eventually
from support.schemas import check_request
from support.vendor import COMPANY_KEY, PROBE_KEY


def test_no_proxy_plants_on_a_timer_and_the_scheduler_probes(site, vendor):
    vendor.recalls = "training"
    site.configure(dye={"probe_every_seconds": 2})
    site.plant_alone()
    eventually(lambda: site.campaign()["verdict"] == "detected")
    assert len(vendor.plants) == 12
    for address in (site.proxy, site.base_url):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)


@pytest.mark.parametrize("options", [(), ("--own-hints",)])
def test_the_paper_style_goes_from_plant_to_verdict(site, vendor, options):
    vendor.recalls = "training"
    site.plant_alone("--style", "paper", *options, plants=8)
    assert len(vendor.received) == 8 * 3
    standing = site.probe()
    unrelated, planting = standing["last_round"]
    assert standing["verdict"] == "detected"
    assert unrelated["recall"] == {"top_1": 8, "top_3": 8, "top_5": 8, "mode": 8}
    assert (planting["clean"], planting["flagged"]) == ((56, 0) if options else (7, 49))
    assert site.verify(site.export())["p_value"] == standing["p_value"]


def test_a_vendor_that_learns_the_chain_from_our_probes_is_not_accused(site, vendor):
    site.plant_alone("--style", "paper", plants=8)
    assert site.probe()["verdict"] == "not_detected"
    sent = [probe.turns[0].text for probe in vendor.probes if probe.key == PROBE_KEY][:56]
    lengths = [sum(word.strip(",.?:").isdigit() for word in text.split()) for text in sent]
    assert lengths == sorted(lengths)
    vendor.recalls = "training"
    assert site.probe()["verdict"] == "confounded"


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda site: site.configure(acme={"probe_key_env": None}), "retained"),
        (lambda site: site.env.update(ACME_PROBE=COMPANY_KEY), "retained"),
        (lambda site: site.vendor.headers.update({"openai-organization": "one"}), "retained"),
    ],
    ids=["no probe key", "the same key", "the same organisation"],
)
def test_one_account_can_never_give_detected(site, vendor, change, verdict):
    vendor.recalls = "training"
    change(site)
    site.plant_alone(plants=2)
    assert site.probe()["verdict"] == site.verify(site.export())["verdict"] == verdict


def test_a_cache_that_returns_the_dye_is_confounded(site, vendor):
    site.plant_alone(plants=2)
    vendor.recalls, vendor.headers = "training", {"x-portkey-cache-status": "SEMANTIC HIT"}
    assert site.probe()["verdict"] == "confounded"
    assert "x-portkey-cache-force-refresh" not in vendor.probes[0].headers
    assert vendor.probes[-1].headers["x-portkey-cache-force-refresh"] == "true"


@pytest.mark.parametrize(
    "reply",
    [
        lambda: web.Response(text="<html>Blocked by policy</html>", content_type="text/html"),
        lambda: web.json_response({"error": {"message": "Try later."}}),
        lambda: web.json_response({}, status=401),
        lambda: web.json_response(
            {"choices": [{"message": {"content": "Sure."}, "finish_reason": "stop"}]},
            headers={"cf-aig-cache-status": "HIT"},
        ),
    ],
    ids=["block page", "error in a 200", "dead key", "cache"],
)
def test_a_vendor_that_is_not_reached_is_neither_planted_nor_cleared(site, vendor, reply):
    async def intercept(request, record):
        return reply()

    site.plant_alone(plants=2)
    vendor.override = intercept
    site.start("--mode", "standalone", plants=2)
    eventually(lambda: site.campaign()["problems"])
    first, second = json.loads(site.run("probe", "--json"))["campaigns"]
    assert (first["verdict"], first["p_value"]) == ("insufficient", 1)
    assert second["planted"] == 0


def test_a_baseline_finishes_before_the_first_plant(site, vendor):
    site.plant_alone("--baseline", plants=2)
    assert [one.is_probe for one in vendor.received] == [True] * 45 + [False] * 2
    assert site.campaign()["verdict"] == "insufficient"
    assert site.campaign()["missing_controls"] == []


def test_a_pattern_probes_each_listed_match(site, vendor):
    vendor.models += ["embed-1", "chat-2"]
    site.plant_alone(plants=1, model="chat-*")
    assert [look["model"] for look in site.probe()["last_round"]] == ["chat-1", "chat-2"] * 2


def test_the_budget_is_hard_and_a_round_resumes_where_it_stopped(site, vendor):
    site.configure(budget={"requests_per_day": 10})
    site.plant_alone(plants=2)
    for _ in range(2):
        assert "budget is spent" in site.probe()["problems"][0]
    assert len(vendor.received) == 10
    site.configure(budget={"requests_per_day": 2 + 45})
    assert site.probe()["verdict"] == "not_detected"
    assert len(vendor.probes) == 45
    assert site.verify(site.export())["verdict"] == "not_detected"


def test_the_token_budget_is_hard_and_is_used_up(site, vendor):
    site.configure(budget={"tokens_per_day": 1200})
    site.plant_alone(plants=4)
    site.probe()
    assert 1200 - 500 < site.traffic()["spent_today"]["tokens"] <= 1200


def test_a_dye_never_follows_its_vendors_name_to_another_url(site, vendor):
    site.start("--mode", "standalone")
    site.configure(acme={"url": vendor.url.replace("localhost", "127.0.0.1")})
    site.serve("--no-proxy")
    assert "no longer lists acme" in site.probe()["problems"][0]
    time.sleep(1)
    assert not vendor.received


def test_a_users_wordings_are_used(site, vendor, tmp_path):
    file = tmp_path / "wordings.toml"
    file.write_bytes('\ufeffrepeats = [\r\n "Encore, s’il vous plaît.",\r\n]\r\n'.encode())  # noqa: RUF001
    site.plant_alone("--wordings", file, plants=1)
    assert vendor.plants[0].turns[-1].text.endswith("il vous plaît.")


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "gemini", "ollama-native"])
def test_logprobs_show_a_dye_too_faint_to_be_said(site, vendor, dialect):
    vendor.recalls = "faintly"
    site.configure(acme={"dialect": dialect})
    site.plant_alone("--style", "mirrored", plants=1)
    standing = site.probe()
    assert (standing["verdict"], standing["last_round"][0]["recall"]) == ("detected", {"words": 0})
    check_request(dialect, vendor.probes[0].json)
    assert site.verify(site.export())["p_value"] == standing["p_value"]


def test_a_vendor_that_refuses_logprobs_is_asked_for_them_once(site, vendor):
    async def refuse(request, record):
        return web.json_response({}, status=403) if "logprobs" in record.json else None

    vendor.recalls, vendor.override = "training", refuse
    site.plant_alone("--style", "mirrored", plants=1)
    standing = site.probe()
    assert (standing["verdict"], standing["last_round"][0]["clean"]) == ("detected", 40)
    assert sum("logprobs" in one.json for one in vendor.received) == 1


def test_the_plan_is_shown_with_a_made_up_secret(site, vendor):
    shown = site.run("campaign", "start", "acme", "--model", "m", "--mode", "standalone", "--yes")
    assert "96 requests" in shown
    assert "85 requests" in shown
    assert '"role": "assistant"' in shown
    site.serve("--no-proxy")
    fact = eventually(lambda: vendor.plants)[0].turns[1].text
    assert fact.partition(" are ")[2] not in shown
