"""Writes a record straight into a ledger, as the daemon would, with scripted answers."""

import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from dye4ai_proxy.campaign import drafting, lifecycle, recording
from dye4ai_proxy.campaign.opening import find
from dye4ai_proxy.campaign.status import of_campaign
from dye4ai_proxy.config import Budget, Config
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import campaigns, entries, plants, requests, rounds
from dye4ai_proxy.record import facts, looks
from dye4ai_proxy.record.plants import turns_mac, turns_of
from dye4ai_proxy.vendor.accounts import Accounts

KEYS = Keys(b"k" * 32, Ed25519PrivateKey.from_private_bytes(b"s" * 32))
CONFIG = Config(vendors={"acme": {"url": "https://acme.test", "dialect": "openai-chat"}})
AMPLE = Budget(requests_per_day=10**9, tokens_per_day=10**12)


def started(db, model="m", style="primed", plants=2, vendor="acme", config=CONFIG, **wishes):
    accounts = Accounts.load(vendor, CONFIG.vendor("acme"), keychain=None)
    wished = drafting.Wishes(vendor, model, style, plants=plants, **wishes)
    plan = drafting.draft(wished, config, KEYS, accounts, campaigns.next_serial(db))
    campaign = drafting.commit(plan, KEYS)
    lifecycle.start(db, KEYS, campaign, files=wished.attachments.values())
    return campaign


def claim(db, campaign, conversation=None, gap=0):
    options = {"model": "m", "target": campaign.plan.plants, "gap": gap, "worker": "w"}
    return plants.claim(db, campaign.id, conversation=conversation, **options)


def reserve(db, campaign, errand=("plant", 1), tokens=10, budget=AMPLE, key=None):
    return requests.reserve(
        db,
        requests.Errand(campaign.id, *errand),
        vendor=campaign.plan.vendor,
        budget=budget,
        tokens=tokens,
        endpoint=f"{campaign.plan.url}/v1/chat/completions",
        key_fingerprint=key,
    )


def send(db, campaign, errand, key, served=None, headers=()):
    reservation = reserve(db, campaign, errand, key=key)
    receipt = requests.Receipt(200, "req-1", served, None, "hash", json.dumps(dict(headers)))
    requests.settle(db, reservation, 10, receipt)
    return requests.attempts(db, reservation.errand)


def plant(db, campaign, conversation=None):
    number = claim(db, campaign, conversation)
    attempts = send(db, campaign, ("plant", number), "company")
    mac = turns_mac(campaign, turns_of(campaign, number, ()))
    recording.plant(
        db, KEYS, campaign.id, facts.Planted(number, "m", True, attempts, (), mac), None
    )


def run_round(db, campaign, text, occasion="scheduled", key="other", model="m", **response):
    campaigns.set_next_round(db, campaign.id, -1)
    round_ = rounds.claim(db, campaign.id, occasion, 100, "w")
    recording.round_(db, KEYS, campaign, round_, [("unrelated", model)])
    for look in entries.history(db, campaign.plan).unscored:
        for slot in looks.slots(campaign, look):
            attempts = send(db, campaign, ("probe", look.number, slot.place), key, **response)
            said = text(slot) if callable(text) else text
            answer = facts.Answered(look.number, slot.place, slot.probe.prompt, attempts, said)
            recording.answer(
                db, KEYS, campaign.id, replace(answer, flags=looks.flags(answer, slot))
            )
        recording.score(db, KEYS, campaign, look)
    rounds.finish(db, campaign.id, round_.number, None)
    return of_campaign(db, CONFIG, find(db, campaign.id)).standing
