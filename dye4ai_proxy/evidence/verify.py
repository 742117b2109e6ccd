"""The verifier. It needs no home and no network, and trusts no conclusion that a bundle states."""

from pathlib import Path

import msgspec

from dye4ai_proxy.evidence import contents
from dye4ai_proxy.evidence.archive import Archive, digest
from dye4ai_proxy.evidence.checks import checking, require
from dye4ai_proxy.evidence.replay import Case, replay
from dye4ai_proxy.record import signed, stamps
from dye4ai_proxy.record.plan import Campaign


class _Secret(msgspec.Struct):
    seed: str


def verify(path: Path, signer: str, witness: str | None = None, root: str | None = None) -> Case:
    """Raise EvidenceError unless all holds, and any `witness` or time-stamp `root` vouched."""
    # 1. The signer signed just these files.
    with Archive.open(path, signer) as archive:
        # 2. Plan and seed make a commitment, which the signer's list holds in its place.
        with checking("commitment", contents.SECRET):
            seed = bytes.fromhex(signed.decode(archive.read(contents.SECRET), _Secret).seed)
        with checking("plan", contents.PLAN):
            campaign = Campaign.open(archive.read(contents.PLAN).decode(), seed)
            require(campaign.plan.signer == signer, "it names another signer")
        with checking("commitment", contents.COMMITMENTS):
            listed = signed.decode(archive.read(contents.COMMITMENTS), list[str])
            place = listed[campaign.plan.serial - 1 :][:1]
            require(place == [campaign.commitment], "the plan and seed are not those committed to")

        # 3. The record hangs from that commitment, and its answers give its flags and scores.
        with checking("manifest", "the list of files"):
            require(contents.RECORD in archive.sha256, "it has no record")
        case = replay(campaign, archive.lines(contents.RECORD))

    # 4. Every other file is what the plan and the record make it.
    with checking("plan", contents.PLAN):
        wanted = {name: digest(member()) for name, member in contents.derived(case).items()}
    wanted |= {contents.ATTACHMENTS + name: one for name, one in campaign.plan.attachments.items()}
    given = archive.sha256.keys() - {contents.PLAN, contents.RECORD, contents.COMMITMENTS}
    for name in [*wanted, *given]:
        with checking("contents", name):
            require(archive.sha256.get(name) == wanted.get(name), "the record does not bear it out")

    # 5. The parties that the reader trusts are the ones that vouched.
    with checking("witness", contents.PLAN, "Check --witness-key, or leave it out."):
        require(witness in (None, campaign.plan.witness), "that witness did not vouch for it")
    with checking("time-stamp", contents.RECORD, "Check --timestamp-root, or leave it out."):
        if root:
            require([stamps.vouched(one, root) for one in case.history.stamps], "it has none")
    return case
