"""Fills a home with half a year of scripted audit: one vendor that comes to train, and one not."""

import random
import time
from collections import Counter
from contextlib import closing

from dye4ai_proxy.home import Home, private_pem
from dye4ai_proxy.ledger import campaigns, events, tallies
from dye4ai_proxy.ledger.migrations import migrated
from dye4ai_proxy.ledger.sqlite import Sqlite
from support.records import KEYS, plant, run_round, started

HOSTILE = "<script>document.title='run'</script><img/src=x>{{7*7}}"
WEEKS = 24


def fill(site, monkeypatch, *, hostile=False):
    """Return the campaign that detects."""
    home, chance, now = Home(site.home), random.Random(1), time.time()
    home.dye_key_file.write_text(KEYS.dye_key.hex())
    home.signing_key_file.write_bytes(private_pem(KEYS.signing_key))
    site.config["vendors"]["globex"] = site.acme
    site.configure()

    def answers(campaign, recalled):
        words = campaign.plan.recipe.wordlist
        return lambda _: " ".join([*campaign.dye.secret[:recalled], *chance.sample(words, 4)])

    with (
        monkeypatch.context() as patch,
        closing(migrated(Sqlite(home.ledger_file))) as db,
        db.transaction(write=True),
    ):
        patch.setattr(time, "time", lambda: now - (WEEKS - week) * 7 * 86_400)
        week, options = 0, {"model": "chat-*", "plants": 96, "config": home.config()}
        both = [started(db, vendor=name, **options) for name in ("acme", "globex")]
        for campaign in both * 96:
            plant(db, campaign)
        for week in range(1, WEEKS + 1):
            for campaign, recalled in zip(both, (max(0, (week - 14) * 2 // 3), 0), strict=True):
                served = f"chat-{1 + week // 15}"
                run_round(db, campaign, answers(campaign, recalled), model="chat-1", served=served)
                campaigns.set_next_round(db, campaign.id, 7 * 86_400)
        if hostile:
            started(db, HOSTILE, config=home.config())
            events.add(db, "paused", "x" * 300)
        for name, scale in (("acme", 7), ("globex", 3)):
            counts = {
                ("total", "requests"): 26_531 * scale,
                ("total", "conversations"): 96 + 58 * scale,
                ("total", "dyed"): 96,
                ("skipped", "not_due"): 41 * scale,
                ("skipped", "too_long"): 17 * scale,
                ("unfollowed", "target_reached"): 24_902 * scale,
                ("unfollowed", "key_not_enrolled"): 310 * scale,
            }
            tallies.add(db, Counter({(name, *key): count for key, count in counts.items()}))
    return both[0]
