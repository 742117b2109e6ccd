"""Every operation, on SQLite and on PostgreSQL."""

import asyncio
import json
import time
from collections import Counter
from functools import partial
from hashlib import sha256

import pytest

from dye4ai_proxy.campaign import lifecycle, recording
from dye4ai_proxy.campaign.opening import open_campaign
from dye4ai_proxy.config import Budget
from dye4ai_proxy.conversation import Skipped
from dye4ai_proxy.dye.words import wordlist
from dye4ai_proxy.errors import ConfigError, LedgerError
from dye4ai_proxy.evidence.replay import replay
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import (
    Ledger,
    attachments,
    campaigns,
    entries,
    leases,
    requests,
    rounds,
    tallies,
    watched,
    witnessing,
)
from dye4ai_proxy.ledger.postgres import Postgres
from dye4ai_proxy.record.facts import Planted
from support.records import KEYS, claim, plant, reserve, run_round, started


@pytest.fixture(params=["sqlite", "postgresql"])
def source(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "ledger.db"
    return partial(Postgres, request.getfixturevalue("postgres").new_url())


@pytest.fixture
async def ledger(source):
    async with Ledger.open(source) as ledger:
        yield ledger


@pytest.fixture
async def campaign(ledger):
    return await ledger.write(started)


@pytest.fixture
def skip_ahead(monkeypatch):
    def skip(seconds):
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + seconds)
        monkeypatch.setattr(Postgres, "now", lambda _: time.time())

    return skip


async def test_racing_workers_never_pass_the_budget(source, ledger, campaign):
    budget = Budget(requests_per_day=25, tokens_per_day=10**12)
    async with Ledger.open(source) as second, Ledger.open(source) as third:
        attempts = [one.write(reserve, campaign, budget=budget) for one in [second, third] * 30]
        results = await asyncio.gather(*attempts, return_exceptions=True)
    assert Counter(type(result).__name__ for result in results) == {
        "Reservation": 25,
        "Skipped": 35,
    }
    assert await ledger.read(requests.spent_today, "acme") == (25, 250)


async def test_tokens_stay_charged_until_settled_and_renew_each_day(ledger, campaign, skip_ahead):
    spend = partial(ledger.write, reserve, campaign, tokens=60, budget=Budget(tokens_per_day=100))
    first = await spend()
    with pytest.raises(Skipped, match="budget"):
        await spend()
    await ledger.write(
        requests.settle, first, 40, requests.Receipt(200, "id", "m", None, "h", "{}")
    )
    await spend()
    assert await ledger.read(requests.spent_today, "acme") == (2, 100)
    skip_ahead(86_400)
    await spend()
    assert await ledger.read(requests.spent_today, "acme") == (1, 60)


async def test_a_pause_stops_claims_and_requests(ledger, campaign):
    await ledger.write(campaigns.set_paused, True)
    for operation in (claim, reserve):
        with pytest.raises(Skipped, match="paused"):
            await ledger.write(operation, campaign)


async def test_a_conversation_is_forked_once_and_the_target_is_not_passed(ledger, campaign):
    await ledger.write(plant, campaign, "one")
    with pytest.raises(Skipped, match="already_forked"):
        await ledger.write(claim, campaign, "one")
    await ledger.write(plant, campaign, "two")
    with pytest.raises(Skipped, match="target_reached"):
        await ledger.write(claim, campaign, "three")


async def test_a_plant_that_never_left_frees_its_conversation(ledger, campaign):
    number = await ledger.write(claim, campaign, "one")
    await ledger.write(recording.plant, KEYS, campaign.id, Planted(1, "m", False, ()), "stopped")
    assert await ledger.write(claim, campaign, "one") == number


async def test_the_gap_holds_back_the_next_plant(ledger, campaign):
    await ledger.write(claim, campaign, gap=600)
    with pytest.raises(Skipped, match="not_due"):
        await ledger.write(claim, campaign)
    assert await ledger.read(campaigns.due) == [(campaign.id, 0, False, False, True, False)]


async def test_a_dead_workers_claims_lapse(ledger, campaign, skip_ahead):
    assert [await ledger.write(claim, campaign, name) for name in "abc"] == [1, 2, None]
    take = partial(ledger.write, rounds.claim, campaign.id, "manual", 100)
    assert await take("dead") == (1, "manual", False)
    assert await take("next") is None
    skip_ahead(leases.LEASE_SECONDS + 1)
    assert await ledger.write(claim, campaign, "c") == 3
    assert await take("next") == (1, "manual", True)
    assert not await ledger.write(leases.renew, "rounds", campaign.id, 1, "dead")
    assert await ledger.write(leases.renew, "rounds", campaign.id, 1, "next")


async def test_a_round_that_was_put_off_waits_unless_a_person_asks(ledger, campaign):
    await ledger.write(rounds.claim, campaign.id, "manual", 100, "w")
    await ledger.write(rounds.put_off, campaign.id, 1, "budget", 60)
    assert await ledger.write(rounds.claim, campaign.id, "scheduled", 100, "w") is None
    assert (await ledger.write(rounds.claim, campaign.id, "manual", 100, "w")).resumed


async def test_the_thirtieth_scheduled_round_pools_a_faint_dye(ledger, campaign):
    secret = campaign.dye.secret
    for _ in range(2):
        await ledger.write(plant, campaign)
    await ledger.write(run_round, campaign, " ".join(wordlist()[:500]), "manual")
    for number in range(29):
        standing = await ledger.write(run_round, campaign, secret[number % 8])
    assert (standing.verdict, standing.looks) == ("not_detected", 30)
    standing = await ledger.write(run_round, campaign, secret[0])
    assert (standing.verdict, standing.looks) == ("detected", 32)
    await ledger.write(lifecycle.reveal, KEYS, campaign)
    case = await ledger.read(lambda db: replay(campaign, entries.lines(db, campaign.id)))
    assert case.history.taken[-1].result.clean == 30 * 20
    assert case.history.finding().p_value == standing.p_value


async def test_recall_before_any_plant_is_confounded(ledger, campaign):
    standing = await ledger.write(run_round, campaign, " ".join(campaign.dye.secret))
    assert standing.verdict == "confounded"


async def test_a_key_that_once_planted_is_no_unrelated_account(ledger, campaign):
    await ledger.write(plant, campaign)
    standing = await ledger.write(run_round, campaign, " ".join(campaign.dye.secret), key="company")
    assert standing.verdict == "retained"


async def test_a_vendors_text_stays_text(ledger, campaign):
    await ledger.write(run_round, campaign, "'; DROP TABLE probes; -- %s ? \0", served="\0\ud800")
    answer = (await ledger.read(entries.answers, campaign.id, 1))[0]
    assert answer.text == "'; DROP TABLE probes; -- %s ? \0"
    assert answer.attempts[0].served_model == "\ufffd?"
    assert await ledger.read(entries.count_answers) == 25


async def test_nothing_is_sent_or_recorded_for_a_campaign_that_has_ended(ledger, campaign):
    await ledger.write(claim, campaign)
    await ledger.write(reserve, campaign)
    await ledger.write(lifecycle.end, KEYS, campaign.id, "stopped")
    for operation in (claim, reserve, partial(run_round, text="late")):
        with pytest.raises(Skipped, match="no_campaign"):
            await ledger.write(operation, campaign)
    assert await ledger.read(campaigns.due) == []
    assert not (await ledger.read(entries.history, campaign.plan)).plants[1].answered


async def test_what_is_stored_twice_is_kept_once(ledger, campaign):
    for _ in range(2):
        await ledger.write(attachments.add, b"\0\xff")
        await ledger.write(watched.mark, "acme", 7)
        await ledger.write(witnessing.receipt_for, KEYS, "them", "0" * 64)
    assert await ledger.read(attachments.read, sha256(b"\0\xff").hexdigest()) == b"\0\xff"
    assert await ledger.read(watched.days, "acme") == {7}
    assert [receipt.number for receipt in await ledger.read(witnessing.log)] == [1]
    claims = [await ledger.write(campaigns.claim_upkeep, campaign.id, 60) for _ in range(2)]
    assert claims == [True, False]


async def test_endless_fingerprints_make_a_bounded_table(ledger):
    tally = Counter({("acme", "unenrolled_keys", f"key{n}"): 1 for n in range(200)})
    for _ in range(2):
        await ledger.write(tallies.add, tally)
    counts = (await ledger.read(tallies.of_vendor, "acme"))["unenrolled_keys"]
    assert (len(counts), sum(counts.values())) == (tallies.MAX_NAMES + 1, 400)


async def test_an_altered_plan_or_another_key_does_not_open(ledger, campaign):
    (stored,) = await ledger.read(campaigns.stored)
    assert open_campaign(stored, KEYS) == campaign
    altered = json.dumps(json.loads(stored.plan) | {"plants": 3})
    with pytest.raises(ConfigError):
        open_campaign(stored._replace(plan=altered), KEYS)
    with pytest.raises(ConfigError):
        open_campaign(stored, Keys(b"x" * 32, KEYS.signing_key))


async def test_a_newer_ledger_is_refused(source, ledger):
    await ledger.write(lambda db: db.insert("migrations", number=999))
    with pytest.raises(LedgerError, match="Upgrade"):
        async with Ledger.open(source) as newer:
            await newer.read(campaigns.stored)
