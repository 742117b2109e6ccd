"""Stored data of every released format still opens. Files in released/ are never made again."""

import gzip
from pathlib import Path

import pytest

from dye4ai_proxy.campaign import lifecycle
from dye4ai_proxy.campaign.opening import open_campaign
from dye4ai_proxy.campaign.status import status
from dye4ai_proxy.evidence.contents import conclude
from dye4ai_proxy.evidence.export import write_bundle
from dye4ai_proxy.evidence.verify import verify
from dye4ai_proxy.ledger import Ledger, campaigns
from dye4ai_proxy.record.signed import key_name
from support.records import CONFIG, KEYS, run_round

RELEASED = Path(__file__).parent / "released"
SIGNER = key_name(KEYS.signing_key)
VERDICTS = {"mirrored": "detected", "primed": "confounded", "paper": "detected"}


@pytest.mark.parametrize("style", VERDICTS)
def test_a_bundle_verifies(style):
    assert conclude(verify(RELEASED / f"bundle-1-{style}.zip", SIGNER)).verdict == VERDICTS[style]


async def test_a_ledger_opens_goes_on_and_exports(tmp_path):
    file, bundle = tmp_path / "ledger.db", tmp_path / "bundle.zip"
    file.write_bytes(gzip.decompress((RELEASED / "ledger-1.db.gz").read_bytes()))
    async with Ledger.open(file) as ledger:
        standing = await ledger.read(status, CONFIG, running=False)
        assert {one.style: one.verdict for one in standing.campaigns} == VERDICTS
        campaign = open_campaign((await ledger.read(campaigns.stored))[0], KEYS)
        await ledger.write(run_round, campaign, "I do not know.")
        await ledger.write(lifecycle.reveal, KEYS, campaign)
        with bundle.open("wb") as out:
            await ledger.read(write_bundle, KEYS, campaign, out)
    found = conclude(verify(bundle, SIGNER))
    assert (found.verdict, found.looks, found.timestamps) == ("detected", 3, 1)
