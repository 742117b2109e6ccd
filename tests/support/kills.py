"""Kills a working daemon at random moments, and checks the ledger against what the vendor saw."""

import asyncio
import random
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import httpx2 as httpx

from support.bundles import entries_of, unzipped


def survive_kills(site, kills, seed):
    """Return the plants, answers, pauses and spent budgets that the run met."""
    chance, vendor, met = random.Random(seed), site.vendor, Counter()

    async def slowly(request, record):
        await asyncio.sleep(chance.uniform(0, 0.1))

    def keep_chatting():
        while not done.wait(0.03):
            with suppress(httpx.TransportError):
                site.chat(listener="base_url")

    def recorded():
        with closing(sqlite3.connect(site.home / "ledger.db")) as ledger:
            return set(ledger.execute("SELECT campaign_id, number, line FROM entries"))

    vendor.override, done, budget, before = slowly, threading.Event(), 0, set()
    site.configure(dye={"idle_seconds": 0, "probe_every_seconds": 1})
    site.start(plants=10_000)
    threading.Thread(target=keep_chatting, daemon=True).start()
    try:
        for number in range(kills):
            budget = site.traffic()["spent_today"]["requests"] + chance.choice([4, 400])
            site.configure(budget={"requests_per_day": budget, "tokens_per_day": 10**9})
            paused, sent = number % 10 == 3, len(vendor.ours)
            site.run("pause" if paused else "resume")
            site.launch()
            # One kill in ten falls while it is still starting.
            if number % 10 != 7:
                site.await_ready()
            time.sleep(chance.uniform(0.2, 1.5))
            site.stop(kill=True)
            time.sleep(0.15)

            spent = site.traffic()["spent_today"]["requests"]
            assert len(vendor.ours) <= spent <= budget
            assert not paused or len(vendor.ours) == sent
            assert before <= (before := recorded())
            met.update(pauses=paused, budgets=spent == budget)
    finally:
        done.set()

    planted, bundle = site.campaign()["planted"], site.export()
    assert site.verify(bundle)["planted"] == planted
    facts = [entry["fact"] for entry in entries_of(unzipped(bundle))]
    plants = [fact["number"] for fact in facts if fact["kind"] == "planted"]
    answers = [(fact["look"], fact["place"]) for fact in facts if fact["kind"] == "answered"]
    forked = [plant.turns[0].text for plant in vendor.plants]
    for each in (plants, answers, forked):
        assert len(each) == len(set(each))
    # Whatever reached the vendor is in the record, answered or not.
    assert planted <= len(forked) <= len(plants)
    assert len(answers) <= len(vendor.probes)
    return met + Counter(plants=planted, answers=len(answers))
