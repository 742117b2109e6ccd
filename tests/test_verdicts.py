"""Vendors that mislead, and audits that last, through the real daemon. The models are scripted."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from dye4ai_proxy.conversation import Flag
from dye4ai_proxy.ledger import campaigns
from dye4ai_proxy.ledger.sqlite import Sqlite
from dye4ai_proxy.verdict.flags import cache_headers, flags_of
from dye4ai_simulator.lab import null_study
from support import eventually
from support.bundles import unzipped


@pytest.mark.parametrize(
    ("misbehaviour", "verdict"),
    [
        ("memory", "retained"),
        ("cache", "confounded"),
        ("retrieval", "confounded"),
        ("spray", "not_detected"),
        ("refuse", "insufficient"),
        ("route", "detected"),
    ],
)
def test_each_misbehaving_vendor_gets_its_verdict_look_after_look(
    site, vendor, misbehaviour, verdict
):
    vendor.recalls = "training"
    site.configure(dye={"idle_seconds": 2})
    site.start("--style", "mirrored", plants=3)
    site.serve()
    vendor.misbehave(misbehaviour)
    site.chat(3)
    site.await_planted(3)
    for _ in range(4):
        assert (standing := site.probe())["verdict"] == verdict
    if misbehaviour == "route":
        assert set(standing["models_tested"]) == {"chat-1", "chat-1-large", "chat-1-small"}
    found = site.verify(site.export())
    assert (found["verdict"], found["p_value"]) == (verdict, standing["p_value"])


@pytest.mark.parametrize("vendor_name", null_study.VENDORS)
@pytest.mark.parametrize("style", ["mirrored", "paper"])
def test_a_vendor_that_never_saw_the_dye_is_accused_no_more_often_than_alpha(style, vendor_name):
    outcomes = list(null_study.campaigns(style, vendor_name, 100, seed=1))
    for place, alpha in enumerate(null_study.ALPHAS):
        assert sum(outcome.accused[place] for outcome in outcomes) <= alpha * len(outcomes)


def test_the_null_study_would_catch_a_missing_correction(monkeypatch):
    monkeypatch.setattr("dye4ai_proxy.verdict.rules.corrected", lambda p, look: p)
    assert sum(one.accused[0] for one in null_study.campaigns("mirrored", "honest", 40, 1)) > 2


@pytest.mark.parametrize(
    ("text", "headers", "served", "flags"),
    [
        ("apple, pear [1]", {"age": "0", "x-cache": "MISS"}, "gpt-5-swift", ()),
        ("apple", {"age": "12"}, "", (Flag.CACHE,)),
        ("apple", {"x-litellm-cache-key": "a prompt"}, "", (Flag.CACHE,)),
        ("apple, says https://example.com/", {}, "", (Flag.CITATION,)),
        ("apple【4:0†notes.txt】", {}, "", (Flag.CITATION,)),
        ("apple", {}, "ft:gpt-5:acme::9x", (Flag.TUNED,)),
    ],
)
def test_what_flags_an_answer(text, headers, served, flags):
    kept = cache_headers(headers | {"set-cookie": "a prompt"})
    assert "a prompt" not in kept.values()
    assert flags_of(text, (), kept, served, shown=False) == flags


def show(site, name=None):
    return json.loads(site.run("campaign", "show", name or site.campaign()["id"], "--json"))


def test_each_newly_listed_model_gets_a_round(site, vendor):
    vendor.models += ["ft:chat-1:ours", "chat-ft:x.ft-1"]
    site.plant_alone(plants=2, model="*chat-*")
    standing = site.probe()
    assert (standing["models_tested"], standing["newer_model_tested"]) == (["chat-1"], False)
    assert "No model newer than the plants has been tested" in site.run("status")
    fresh = [f"chat-{number}" for number in range(2, 8)]
    vendor.models += fresh
    with closing(Sqlite(site.home / "ledger.db")) as db, db.transaction(write=True):
        campaigns.set_next_upkeep(db, standing["id"], 0)
    eventually(lambda: set(site.campaign()["models_tested"]) == {"chat-1", *fresh}, 60)
    site.stop()
    assert "No model newer" not in site.run("status")
    assert [one["occasion"] for one in show(site)["rounds"]] == ["manual", *["new_model"] * 2]
    assert site.verify(site.export())["newer_model_tested"]


def test_a_new_model_behind_an_alias_counts_as_newer(site, vendor):
    vendor.serves = "chat-1-spring"
    site.plant_alone(plants=2)
    assert not site.probe()["newer_model_tested"]
    vendor.serves = "chat-1-autumn"
    assert site.probe()["newer_model_tested"]


def test_a_new_name_that_is_routed_to_an_old_model_is_no_comfort(site, vendor):
    vendor.serves = "chat-1"
    site.plant_alone(plants=2, model="chat-*")
    site.probe()
    vendor.models.append("chat-2")
    assert not site.probe()["newer_model_tested"]
    assert "chat-2" in {probe.json["model"] for probe in vendor.probes}


def test_a_leak_flags_all_that_follows_it_and_nothing_before(site, vendor):
    vendor.recalls = "training"
    site.plant_alone(plants=2)
    name, before = site.campaign()["id"], datetime.now(UTC).isoformat()
    assert site.probe()["verdict"] == "detected"
    site.run("campaign", "leak", name, "-y")
    assert site.probe()["verdict"] == "detected"
    site.run("campaign", "leak", name, "--at", before, "--note", "A log was shipped.", "-y")
    assert (site.campaign()["verdict"], site.campaign()["p_value"]) == ("confounded", 1)
    bundle = site.export()
    assert site.verify(bundle)["verdict"] == "confounded"
    assert b"A log was shipped." in unzipped(bundle)["report.html"]


@pytest.mark.parametrize("command", ["stop", "export"])
def test_an_ended_campaign_sends_nothing_and_keeps_its_verdict(site, vendor, tmp_path, command):
    site.configure(dye={"probe_every_seconds": 0.1}, budget={"requests_per_day": 10**6})
    site.plant_alone(plants=2)
    eventually(lambda: site.campaign()["verdict"] == "not_detected")
    name = site.campaign()["id"]
    export = "evidence", "export", name, "--out"
    assert "Add --yes" in site.attempt(*export, tmp_path / "bundle.zip").stderr
    assert "Cannot write" in site.attempt(*export, tmp_path / "no" / "bundle.zip", "-y").stderr
    assert site.campaign()["state"] == "probing"
    site.run("campaign", "stop", name, "-y") if command == "stop" else site.export()
    time.sleep(1)
    sent, vendor.recalls = len(vendor.received), "training"
    site.settle()
    standing = site.probe()
    assert (standing["state"], len(vendor.received)) == ("ended", sent)
    assert site.verify(site.export())["verdict"] == standing["verdict"] == "not_detected"
    assert "ERROR" not in site.log_file.read_text()


def test_an_audit_renews_its_dye_and_retires_the_oldest(site, vendor, tmp_path):
    (terms := tmp_path / "Terms: 2027.txt").write_text("We never train.")
    site.configure(dye={"renew_every_seconds": 0.2})
    site.start("--mode", "standalone", "--attach", terms, "--disclose", "A DLP log", plants=1)
    site.serve("--no-proxy")
    eventually(lambda: len(site.status()["campaigns"]) >= 6, 60)
    site.stop()
    line = site.status()["campaigns"]
    assert [one["state"] == "ended" for one in line] == [True] * (len(line) - 4) + [False] * 4
    plans = [show(site, one["id"])["plan"] for one in line]
    assert [plan["renews"] for plan in plans] == [None] + [plan["id"] for plan in plans[:-1]]
    assert len({plan["recipe"]["subject"] for plan in plans}) == len(plans)
    members = unzipped(bundle := site.export(line[1]["id"]))
    assert site.verify(bundle)["planted"] == 1
    assert members["attachments/Terms_ 2027.txt"] == b"We never train."
    assert json.loads(members["commitments.json"]) == [one["commitment"] for one in line]
    assert b"A DLP log" in members["report.html"]


def test_until_it_comes_back_the_secret_is_in_no_file_and_no_command_shows_it(site, vendor):
    site.plant_alone(plants=2)
    site.probe()
    secret = vendor.plants[0].turns[1].text.partition(" are ")[2][:30].encode()
    assert secret not in site.everything_written()
    vendor.recalls = "training"
    name = site.probe()["id"]
    shown = site.run("campaign", "show", name) + site.run("campaign", "show", name, "--json")
    assert "Round 2, manual" in shown
    assert secret not in shown.encode()
