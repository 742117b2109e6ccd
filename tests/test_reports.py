"""The two reports, as a real browser reads them."""

import os
import re
import subprocess
import time

import pytest

from dye4ai_proxy.campaign import lifecycle
from dye4ai_proxy.evidence.export import write_bundle
from dye4ai_proxy.evidence.story import odds
from dye4ai_proxy.ledger import Ledger, requests, watched
from dye4ai_proxy.report.periodic import periodic_report
from support import program
from support.bundles import unzipped
from support.records import CONFIG, KEYS, plant, run_round, started

HOSTILE = """</bdi></blockquote><script>document.title='run'</script><img src=x>{{ 7*7 }}"""


@pytest.fixture
async def ledger(tmp_path):
    async with Ledger.open(tmp_path / "ledger.db") as ledger:
        yield ledger


def in_chromium(page, folder):
    (file := folder / "page.html").write_text(page)
    quiet = "background-networking", "component-update", "sync", "gpu", "quic"
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={folder}/profile"]
    command = [program("chromium"), *flags, "--dump-dom", file.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


async def test_a_vendors_words_stay_text_in_both_reports(ledger, tmp_path):
    campaign = await ledger.write(started, plants=1, disclosures=(HOSTILE,))
    await ledger.write(plant, campaign)
    answer = f"{HOSTILE} {' '.join(campaign.dye.secret)}"
    await ledger.write(run_round, campaign, answer, served=HOSTILE)
    today = await ledger.read(requests.today)
    periodic = await ledger.read(periodic_report, CONFIG, range(today, today + 1), time.time())
    await ledger.write(lifecycle.reveal, KEYS, campaign)
    with (tmp_path / "bundle.zip").open("wb") as file:
        await ledger.read(write_bundle, KEYS, campaign, file)
    evidence = unzipped(tmp_path / "bundle.zip")["report.html"].decode()

    for page in (periodic, evidence):
        seen = in_chromium(page, tmp_path)
        assert "&lt;script&gt;document.title='run'&lt;/script&gt;&lt;img src=x&gt;{{ 7*7 }}" in seen
        assert not re.search("<script|<img|<link|href=|url\\(", seen)
        assert "Detected: the dye came back" in seen
        assert "<svg" in seen
        assert "safe" not in seen.lower()
    assert f"<mark>{campaign.dye.secret[0]}</mark>" in evidence
    assert "What this does not prove" in evidence
    assert " ".join(campaign.dye.secret[:2]) not in periodic
    assert campaign.plan.recipe.subject not in periodic


async def test_the_periodic_report_counts_blind_days_and_spend(ledger, monkeypatch):
    first, real = await ledger.read(requests.today), time.time

    def go_to(day):
        monkeypatch.setattr(time, "time", lambda: real() % 1000 + (first + day) * requests.DAY)

    go_to(2)
    campaign = await ledger.write(started, plants=1)
    await ledger.write(plant, campaign)
    for day, text in ((3, "No idea."), (6, None), (9, "No idea."), (11, campaign.dye.secret)):
        go_to(day)
        await ledger.write(run_round, campaign, " ".join(text) if day == 11 else text)
    for day in (2, 3, 5, 6, 7, 8):
        await ledger.write(watched.mark, "acme", first + day)
    page = await ledger.read(periodic_report, CONFIG, range(first, first + 10), time.time())
    assert "<td>not detected</td><td>6 of 10</td><td>76</td><td>760</td>" in page
    for blind in (
        "2 days, no campaign",
        "1 day, the daemon was down",
        "3 days, probes were failing",
    ):
        assert f"On {blind}" in page
    assert "No model newer than the plants has been tested" in page
    assert "safe" not in page.lower()


def test_the_command_reports_on_a_live_home_and_ends_nothing(site, tmp_path):
    site.run("report", "--out", tmp_path / "empty.html", "--month", "2026-02")
    assert "28 of 28" in (tmp_path / "empty.html").read_text()
    site.start(plants=1)
    site.serve()
    site.chat(2)
    site.await_planted(1)
    site.settle()
    site.run("report", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "29 of 30" in page
    assert "Requests relayed</th><td>2<" in page
    assert site.campaign()["state"] == "probing"


@pytest.mark.parametrize(
    ("chance", "words"),
    [
        (0.0099, "100"),
        (1e-6, "1 million"),
        (2.7e-8, "10 million"),
        (3e-17, "10¹⁶ (a 1 with 16 zeros)"),
    ],
)
def test_odds_are_never_rounded_up(chance, words):
    assert odds(chance) == words
