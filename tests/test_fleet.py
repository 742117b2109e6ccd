"""Several gateways on one real PostgreSQL; moving a ledger there; backups."""

import asyncio
import signal
import zipfile
from collections import Counter
from contextlib import closing
from functools import partial

import pytest

from dye4ai_proxy.ledger import campaigns
from dye4ai_proxy.ledger.migrations import migrated, tables
from dye4ai_proxy.ledger.postgres import Postgres
from dye4ai_proxy.ledger.sqlite import Sqlite
from support import eventually
from support.bundles import entries_of, unzipped
from support.postgres import postgres_server
from support.site import Site
from support.vendor import COMPANY_KEY, PROBE_KEY


def rows_of(connect):
    with closing(migrated(connect())) as db, db.transaction(write=False):
        return {table: Counter(db.scan(table, columns)) for table, columns in tables().items()}


@pytest.fixture
def fleet(site, postgres, request):
    def start(count, *arguments):
        site.share(postgres.new_url())
        nodes = [site, *(site.sibling(f"node{number}") for number in range(1, count))]
        for node in nodes:
            request.addfinalizer(node.stop)
            node.launch(*arguments)
        for node in nodes:
            node.await_ready()
        return nodes

    return start


def test_three_gateways_and_a_kill_keep_the_target_the_budget_and_each_round(site, vendor, fleet):
    async def slowly(request, record):
        await asyncio.sleep(0.4 * record.is_ours)

    vendor.override = slowly
    site.configure(budget={"requests_per_day": 150})
    nodes = fleet(3)
    site.start(plants=20)
    nodes[1].chat(8, listener="base_url")
    eventually(lambda: vendor.plants)
    nodes[1].stop(kill=True)
    for node in nodes[::2]:
        node.chat(20, listener="base_url")
    site.await_planted(20)

    def budget_is_spent():
        """A round is always due, so the nodes race for each."""
        campaigns.set_next_round(db, (campaign := site.campaign())["id"], 0)
        return "budget is spent" in str(campaign["problems"])

    with closing(Postgres(site.env["DYE4AI_LEDGER_URL"])) as db:
        eventually(budget_is_spent, 90)
    site.settle()
    assert len(vendor.ours) <= site.traffic()["spent_today"]["requests"] == 150
    assert site.campaign()["planted"] == 20

    bundle = site.export()
    assert site.verify(bundle)["planted"] == 20
    facts = [entry["fact"] for entry in entries_of(unzipped(bundle))]
    answers = [fact for fact in facts if fact["kind"] == "answered"]
    # The vendor saw just the probes that the record holds, so none was sent twice.
    assert {len(answer["attempts"]) for answer in answers} == {1}
    assert len(answers) == len(vendor.probes)
    finished = [event["round"] for event in site.events("probed")]
    assert finished == list(range(1, len(finished) + 1)) != []
    assert len([one for one in site.events("alert") if one["cause"] == "verdict"]) <= 1


def test_a_round_whose_node_freezes_is_finished_by_another_and_counted_once(site, vendor, fleet):
    async def slowly(request, record):
        await asyncio.sleep(0.3)

    first, second = fleet(2, "--no-proxy")
    second.process.send_signal(signal.SIGSTOP)
    vendor.override = slowly
    site.start("--baseline")
    eventually(lambda: len(vendor.probes) > 2)
    first.process.send_signal(signal.SIGSTOP)
    second.process.send_signal(signal.SIGCONT)
    eventually(lambda: site.campaign()["last_round_at"], 60)
    first.process.send_signal(signal.SIGCONT)
    site.settle()
    assert site.verify(site.export())["looks"] == 2
    assert len(site.events("probed")) == 1
    assert 45 <= len(vendor.probes) <= 45 + 12


def test_a_node_that_has_lost_its_round_starts_no_further_probe(site, vendor):
    async def take_over(request, record):
        with closing(Sqlite(site.home / "ledger.db")) as db:
            db.run("UPDATE rounds SET worker = 'another', lease_until = 1e10")

    vendor.override = take_over
    site.start("--baseline")
    site.serve("--no-proxy")
    eventually(lambda: "another took over" in site.log_file.read_text() or site.events("probed"))
    assert (len(vendor.probes), site.events("probed")) == (1, [])


@pytest.mark.parametrize("stray", ["dye.key", "tls/mitmproxy-ca.pem"])
def test_a_node_with_other_keys_relays_plants_nothing_and_alerts(site, vendor, postgres, stray):
    site.start()
    site.share(postgres.new_url())
    node, other = site.sibling("node"), Site(site.home.parent / "other", vendor)
    (node.home / stray).write_bytes((other.home / stray).read_bytes())
    node.serve()
    try:
        node.chat(2, listener="base_url")
        eventually(lambda: "the audit is blind" in node.log_file.read_text())
        node.settle()
    finally:
        node.stop()
    assert not vendor.ours
    refused = node.attempt("campaign", "start", "acme", "--model", "m", "--yes")
    assert "and the fleet's differ" in refused.stderr


def test_with_the_database_down_a_node_starts_relays_and_later_plants(site, vendor):
    with postgres_server() as server:
        site.start()
        site.share(server.new_url())
        site.configure(alerts={"blind_after_seconds": 1})
        server.stop()
        site.serve()
        for outage in (1, 2):
            site.chat(2)
            eventually(lambda n=outage: site.log_file.read_text().count("but the audit is") == n)
            assert "nothing is planted" in site.get("/").text
            assert "dye4ai_ledger_up 0.0" in site.get("/metrics").text
            assert "Cannot use the ledger in PostgreSQL" in site.attempt("status").stderr
            site.settle()
            assert len(vendor.ours) == outage - 1
            server.start()
            eventually(lambda n=outage: site.log_file.read_text().count("can be used again") == n)
            site.settle()
            site.chat()
            site.await_planted(outage)
            if outage == 1:
                server.stop()
        assert site.traffic()["requests_seen"] == 6


def test_a_ledger_moves_and_is_restored_row_for_row(site, vendor, postgres, tmp_path):
    site.plant_alone(plants=2)
    vendor.recalls = "training"
    assert site.probe()["verdict"] == "detected"
    assert "Stop it first" in site.attempt("ledger", "move").stderr
    site.run("backup", "--out", tmp_path / "live.zip")
    site.stop()
    before, rows = site.status(), rows_of(partial(Sqlite, site.home / "ledger.db"))

    site.share(url := postgres.new_url())
    moved = rows_of(partial(Postgres, url))
    assert len(moved.pop("fingerprints")) == 3
    assert moved | {"fingerprints": {}} == rows
    assert site.status() == before
    site.run("backup", "--out", tmp_path / "shared.zip")
    with zipfile.ZipFile(tmp_path / "shared.zip") as archive:
        held = b"".join(map(archive.read, archive.namelist()))
    assert COMPANY_KEY.encode() not in held
    assert PROBE_KEY.encode() not in held
    assert (tmp_path / "shared.zip").stat().st_mode & 0o077 == 0
    assert "never overwritten" in site.attempt("restore", tmp_path / "live.zip").stderr

    site.env["DYE4AI_HOME"] = str(tmp_path / "refused")
    assert "already holds a ledger" in site.attempt("restore", tmp_path / "shared.zip").stderr
    assert not any((tmp_path / "refused").iterdir())
    for name in ("live", "shared"):
        site.home = tmp_path / name
        site.env |= {"DYE4AI_HOME": str(site.home), "DYE4AI_LEDGER_URL": postgres.new_url()}
        site.run("restore", tmp_path / f"{name}.zip")
        assert site.status() == before
        assert site.probe()["looks"] == 4
        assert site.verify(site.export())["verdict"] == "detected"


def test_a_ledger_that_was_left_behind_is_not_ignored(site, postgres):
    site.start()
    site.env["URL"] = postgres.new_url()
    site.configure(ledger={"url_env": "URL"})
    assert "dye4ai ledger move" in site.attempt("status").stderr
    site.run("ledger", "move")
    assert site.campaign()["target"] == 12


@pytest.mark.parametrize("damage", [lambda b: b[:-30], lambda b: b[:200] + b"x" + b[201:]])
def test_a_damaged_backup_restores_nothing(site, tmp_path, damage):
    site.run("backup", "--out", file := tmp_path / "backup.zip")
    file.write_bytes(damage(file.read_bytes()))
    site.env["DYE4AI_HOME"] = str(tmp_path / "new")
    assert "is damaged" in site.attempt("restore", file).stderr
    assert not any((tmp_path / "new").iterdir())
