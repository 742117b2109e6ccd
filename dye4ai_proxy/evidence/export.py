"""Writes a bundle. It replays the record first, so a ledger that was tampered with gives none."""

from functools import partial
from pathlib import Path
from typing import IO

from dye4ai_proxy.campaign import lifecycle
from dye4ai_proxy.campaign.stamping import stamp_record
from dye4ai_proxy.errors import EvidenceError, LedgerError, StampError
from dye4ai_proxy.evidence import contents
from dye4ai_proxy.evidence.archive import Member, pack
from dye4ai_proxy.evidence.contents import as_json, whole
from dye4ai_proxy.evidence.replay import Case, replay
from dye4ai_proxy.home import Home, writing
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import Ledger, attachments, campaigns, entries
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.record.plan import Campaign


async def export(
    home: Home, ledger: Ledger, campaign: Campaign, out: Path
) -> tuple[Case, StampError | None]:
    """End a campaign and write its bundle. An authority that is down costs only the last stamp."""
    config, keys, unstamped = home.config(), home.keys(), None
    # The file opens first: a wrong path must not cost the campaign.
    with writing(out) as file:
        await ledger.write(lifecycle.reveal, keys, campaign)
        try:
            await stamp_record(home, config, keys, ledger, campaign.id)
        except StampError as error:
            unstamped = error
        return await ledger.read(write_bundle, keys, campaign, file), unstamped


def write_bundle(db: Database, keys: Keys, campaign: Campaign, file: IO[bytes]) -> Case:
    record = partial(entries.lines, db, campaign.id)
    try:
        case = replay(Campaign.open(campaign.canonical, campaign.source.seed), record())
    except EvidenceError as error:
        raise LedgerError(
            f"The ledger's record does not hold. {error.cause}",
            mend="Restore the ledger from a backup, and export again.",
        ) from None
    members: dict[str, Member] = {
        **contents.derived(case),
        contents.PLAN: whole(campaign.canonical.encode()),
        contents.COMMITMENTS: whole(as_json(campaigns.commitments(db))),
        contents.RECORD: record,
    }
    for name, digest in campaign.plan.attachments.items():
        members[contents.ATTACHMENTS + name] = whole(attachments.read(db, digest))
    pack(file, members, keys.signing_key)
    return case
