"""Witnesses, time-stamps and neutral parties, each with a home or a process of its own."""

import json
import re
from base64 import b64decode

import pytest

from support import eventually
from support.authority import Authority
from support.bundles import entries_of, unzipped
from support.site import Site
from support.vendor import PERSONAL_KEY


@pytest.fixture
def other(tmp_path, vendor):
    other = Site(tmp_path / "other", vendor)
    other.env["ACME_KEY"] = PERSONAL_KEY
    return other


@pytest.fixture
def authority(tmp_path):
    with Authority(tmp_path / "authority").running() as authority:
        yield authority


def failure(site, *arguments):
    result = site.attempt(*arguments)
    assert result.exit_code == 1
    return result.stderr


def test_a_witnessed_campaign_has_no_secret_until_its_receipt_comes(site, other, vendor, tmp_path):
    request, receipt, wrong = (tmp_path / name for name in ("request", "receipt", "wrong"))
    vendor.recalls = "training"
    site.start("--mode", "standalone", "--witness", other.home / "signing.pub", plants=2)
    name = site.campaign()["id"]
    site.serve("--no-proxy")
    site.settle()
    assert (site.probe()["state"], vendor.received) == ("awaiting_witness", [])
    assert "no secret yet" in failure(site, "evidence", "export", name, "--out", wrong, "-y")

    site.run("witness", "request", name, "--out", request)
    assert "acme" not in request.read_text()
    site.run("witness", "sign", request, "--out", wrong)
    assert "another key signed it" in failure(site, "witness", "accept", wrong)
    other.run("witness", "sign", request, "--out", receipt)
    first = receipt.read_text()
    other.run("witness", "sign", request, "--out", receipt)
    assert receipt.read_text() == first
    receipt.write_text(json.dumps(json.loads(first), indent=2), "utf-8-sig", newline="\r\n")
    for _ in range(2):
        site.run("witness", "accept", receipt)
    site.await_planted(2)
    assert site.probe()["witnessed"]

    bundle = site.export()
    found = site.verify(bundle, "--witness-key", other.home / "signing.pub")
    assert (found["verdict"], found["witnessed"]) == ("detected", True)
    ours = site.home / "signing.pub"
    check = "evidence", "verify", bundle, "--key", ours, "--witness-key", ours
    assert "witness check failed" in failure(site, *check)
    assert len(json.loads(other.run("witness", "log", "--json"))) == 1


def test_the_witness_counts_campaigns_that_a_restored_ledger_forgot(site, other, vendor, tmp_path):
    vendor.recalls, file = "training", tmp_path / "exchanged"
    empty = (site.home / "ledger.db").read_bytes()
    for _ in range(3):
        (site.home / "ledger.db").write_bytes(empty)
        site.start("--mode", "standalone", "--witness", other.home / "signing.pub", plants=1)
        site.run("witness", "request", site.campaign()["id"], "--out", file)
        other.run("witness", "sign", file, "--out", file)
    site.run("witness", "accept", file)
    site.serve("--no-proxy")
    site.await_planted(1)
    standing = site.probe()
    assert standing["p_family"] / standing["p_value"] == pytest.approx(3 * 4)


def test_stamps_come_from_openssl_and_pass_its_own_check(site, authority, tmp_path):
    site.configure(evidence=authority.settings, dye={"probe_every_seconds": 1})
    authority.down = True
    assert "answered 503" in failure(site, "campaign", "start", "acme", "--model", "m", "-y")
    assert not site.status()["campaigns"]
    authority.down = False
    site.plant_alone(plants=1)
    name = site.campaign()["id"]
    eventually(lambda: re.search("Time-stamps [3-9]", site.run("campaign", "show", name)))
    site.stop()

    authority.down = True
    first = site.attempt("evidence", "export", name, "--out", tmp_path / "early.zip", "-y")
    assert (first.exit_code, "Export again" in first.stderr) == (0, True)
    authority.down = False
    bundle = site.export()
    record = entries_of(unzipped(bundle))
    stamps = [entry["fact"] for entry in record if entry["fact"]["kind"] == "stamped"]
    assert (stamps[0]["head"], stamps[-1]["head"]) == (
        record[0]["previous"],
        record[-1]["previous"],
    )
    for stamp in stamps:
        (authority.folder / "head").write_text(stamp["head"])
        (authority.folder / "reply").write_bytes(b64decode(stamp["reply"]))
        assert b"OK" in authority.openssl("ts -verify -data head -in reply -CAfile root.pem")
    found = site.verify(bundle, "--timestamp-root", authority.root)
    assert (found["timestamps"], found["trusted"]["timestamps"]) == (len(stamps), True)

    stranger = Authority(tmp_path / "stranger").root
    check = "evidence", "verify", bundle, "--key", site.home / "signing.pub"
    assert "time-stamp check failed" in failure(site, *check, "--timestamp-root", stranger)
    site.configure(evidence={"timestamp_ca_file": str(stranger)})
    assert "no good stamp" in failure(site, "campaign", "start", "acme", "--model", "m", "-y")


@pytest.mark.parametrize(("recalls", "verdict"), [("training", "detected"), (None, "not_detected")])
def test_a_neutral_party_probes_a_reserve_before_it_learns_the_secret(
    site, other, vendor, tmp_path, recalls, verdict
):
    challenge, answers, late = (tmp_path / name for name in ("challenge", "answers", "late"))
    vendor.recalls = recalls
    site.configure(dye={"probe_every_seconds": 0.1})
    site.plant_alone("--reserve", "--style", "mirrored", plants=2, model="chat-*")
    standing = site.probe()
    assert (standing["state"], standing["next_round_at"], vendor.probes) == ("in_reserve", None, [])

    site.run("evidence", "challenge", standing["id"], "--out", challenge)
    assert "Add --yes" in failure(other, "evidence", "rerun", challenge, "--out", answers)
    other.run("evidence", "rerun", challenge, "--out", answers, "-y")
    assert [probe.key for probe in vendor.probes] == [PERSONAL_KEY] * 45
    bundle = site.export()
    assert json.loads(unzipped(bundle)["secret.json"])["seed"] not in challenge.read_text()
    other.run("evidence", "rerun", challenge, "--out", late, "-y")

    found = site.verify(bundle, "--rerun", answers, "--rerun", late)
    assert (found["verdict"], found["challenges"]) == ("insufficient", 1)
    assert [(one["verdict"], one["before_reveal"]) for one in found["reruns"]] == [
        (verdict, True),
        ("confounded" if recalls else "insufficient", False),
    ]
    assert "revealed" in failure(site, "evidence", "challenge", standing["id"], "--out", late)
    late.write_text(answers.read_text().replace('"look":1', '"look":2'))
    check = "evidence", "verify", bundle, "--key", site.home / "signing.pub", "--rerun", late
    assert "re-run check failed" in failure(site, *check)
