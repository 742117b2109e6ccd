"""No change to a bundle gets past the verifier, even from someone who holds the signer's key."""

import asyncio
import json
import random
from zipfile import ZIP_BZIP2, ZipFile

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from dye4ai_proxy.campaign import lifecycle
from dye4ai_proxy.cli import main
from dye4ai_proxy.errors import EvidenceError, LedgerError
from dye4ai_proxy.evidence import archive
from dye4ai_proxy.evidence.contents import conclude
from dye4ai_proxy.evidence.export import write_bundle
from dye4ai_proxy.evidence.verify import verify
from dye4ai_proxy.ledger import Ledger
from dye4ai_proxy.record.plan import Campaign
from dye4ai_proxy.record.signed import key_name
from support.bundles import entries_of, rechained, resigned, unzipped, zipped
from support.records import KEYS, plant, run_round, started

KEY = KEYS.signing_key
SIGNER = key_name(KEY)


def audit(db):
    """The dye comes back only from a cache, so the true verdict is `confounded`."""
    started(db)
    campaign = started(db, attachments={"terms.txt": b"We never train."})
    plant(db, campaign)
    plant(db, campaign)
    run_round(db, campaign, "I do not know.")
    run_round(db, campaign, " ".join(campaign.dye.secret), headers={"x-cache": "HIT"})
    lifecycle.reveal(db, KEYS, campaign)
    return campaign


async def exported(folder, meddle=lambda db: None):
    async with Ledger.open(folder / "ledger.db") as ledger:
        campaign = await ledger.write(audit)
        await ledger.write(meddle)
        with (folder / "evidence.zip").open("wb") as file:
            await ledger.read(write_bundle, KEYS, campaign, file)
    return folder / "evidence.zip"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return asyncio.run(exported(tmp_path_factory.mktemp("bundle")))


@pytest.fixture
def members(bundle):
    return unzipped(bundle)


@pytest.fixture
def forged(tmp_path):
    return tmp_path / "forged.zip"


def failed_check(file, key=SIGNER):
    with pytest.raises(EvidenceError) as failure:
        verify(file, key)
    return failure.value.cause.removeprefix("The ").partition(" check failed")[0]


def facts(entries, kind):
    return [entry["fact"] for entry in entries if entry["fact"]["kind"] == kind]


def test_the_forgers_own_tools_change_nothing(members, forged):
    entries = entries_of(members)
    members["record.jsonl"] = rechained(entries, entries[0]["previous"], KEY)
    found = conclude(verify(resigned(forged, members, KEY), SIGNER))
    assert (found.verdict, found.p_value, found.planted) == ("confounded", 1, 2)
    assert members["attachments/terms.txt"] == b"We never train."


def test_a_strangers_key_fails(bundle, members, forged):
    stranger = Ed25519PrivateKey.generate()
    assert failed_check(bundle, key_name(stranger)) == "signature"
    assert failed_check(resigned(forged, members, stranger)) == "signature"
    assert failed_check(forged, key_name(stranger)) == "plan"


def test_no_file_can_be_altered_removed_added_or_moved(members, forged):
    items = list(members.items())
    for place, (name, content) in enumerate(items):
        before, after = items[:place], items[place + 1 :]
        for changed in (
            [*before, (name, content[:-2] + b"~" + content[-1:]), *after],
            [*before, (name, content + b"\n"), *after],
            [*before, *after],
            [*before, (f"../{name}", content), *after],
            [*before, (name, content), (f"{name}.bak", b""), *after],
            [*after[:1], *before, (name, content), *after[1:]] if after else items[::-1],
        ):
            assert failed_check(zipped(forged, changed)) in ("manifest", "signature", "archive")
    with pytest.warns(UserWarning, match="Duplicate"):
        assert failed_check(zipped(forged, [*items, items[-1]])) == "manifest"


def test_a_cut_padded_or_damaged_file_fails_or_says_the_same(bundle, members, forged):
    whole, chance = bundle.read_bytes(), random.Random(1)
    cuts = [whole[:size] for size in (0, 21, *chance.sample(range(len(whole)), 20))]
    for content in (*cuts, whole + b"\0", b"#!/bin/sh\n" + whole, whole + whole):
        forged.write_bytes(content)
        assert failed_check(forged) == "archive"
    for place in (*chance.sample(range(len(whole)), 100), *range(len(whole) - 200, len(whole))):
        forged.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            with archive.Archive.open(forged, SIGNER):
                assert unzipped(forged) == members, "only a zip header's idle bytes may change"
        except EvidenceError:
            continue


def test_an_oversized_or_foreign_file_is_refused_unread(bundle, members, forged, monkeypatch):
    with forged.open("wb") as sparse:
        sparse.truncate(archive.MAX_BYTES + 1)
    assert failed_check(forged) == "archive"
    assert failed_check(zipped(forged, [(str(n), b"") for n in range(65)])) == "archive"
    assert failed_check(zipped(forged, [("word/document.xml", b"<x/>")])) == "archive"
    with ZipFile(forged, "w", ZIP_BZIP2) as other:
        other.writestr("manifest.json", b"")
    assert failed_check(forged) == "archive"
    assert failed_check(zipped(forged, [("manifest.json", b" " * 2**25)])) == "signature"
    assert (
        failed_check(zipped(forged, [("manifest.json", b'{"body":' + b"[" * 10**5)])) == "signature"
    )
    assert failed_check(resigned(forged, members, KEY, format=2)) == "format"
    monkeypatch.setattr(archive, "MAX_INFLATED_BYTES", 2**16)
    assert failed_check(bundle) == "archive"


@pytest.mark.parametrize(
    ("name", "old", "new", "check"),
    [
        ("verdict.json", b'"confounded"', b'"detected"', "contents"),
        ("verdict.json", b'"p_value": 1.0', b'"p_value": 1e-30', "contents"),
        ("report.html", b"Confounded", b"Detected", "contents"),
        ("secret.json", b'"secret": [\n    "', b'"secret": [\n    "x', "contents"),
        ("secret.json", b'"seed": "', b'"seed": "00', "commitment"),
        ("plants.jsonl", b'"user"', b'"assistant"', "contents"),
        ("attachments/terms.txt", b"never", b"always", "contents"),
        ("plan.json", b'"plants":2', b'"plants":1', "commitment"),
        ("plan.json", b'"alpha":0.000001', b'"alpha":0.5', "plan"),
        ("plan.json", b'"terms.txt"', b'"../terms.txt"', "plan"),
        ("commitments.json", b"[\n", b'["hidden",\n', "commitment"),
        ("record.jsonl", b"I do not know", b"I do know", "chain"),
    ],
)
def test_a_resigned_file_must_follow_from_the_record(members, forged, name, old, new, check):
    assert old in members[name]
    members[name] = members[name].replace(old, new)
    assert failed_check(resigned(forged, members, KEY)) == check


def test_a_resigned_bundle_gains_and_loses_no_file(members, forged):
    assert failed_check(resigned(forged, members | {"note.txt": b"Guilty."}, KEY)) == "contents"
    for name in members.keys() - {"manifest.json"}:
        assert failed_check(resigned(forged, {n: c for n, c in members.items() if n != name}, KEY))


def test_no_line_can_be_dropped_doubled_or_moved(members, forged):
    lines = members["record.jsonl"].splitlines(keepends=True)
    for at in (0, 1, 5, len(lines) - 2, len(lines) - 1):
        for changed in (
            lines[:at] + lines[at + 1 :],
            lines[: at + 1] + lines[at:],
            [*lines[:at], *lines[at + 1 :], lines[at]] if lines[at + 1 :] else lines[::-1],
        ):
            record = {"record.jsonl": b"".join(changed)}
            assert failed_check(resigned(forged, members | record, KEY)) == "chain"


def unflag(entries):
    for answer in facts(entries, "answered"):
        answer["flags"] = []


def drop(kind):
    return lambda entries: entries.remove(next(e for e in entries if e["fact"]["kind"] == kind))


def change(kind, *path, to):
    def apply(entries):
        value = facts(entries, kind)[-1]
        for step in path[:-1]:
            value = value[step]
        value[path[-1]] = to

    return apply


@pytest.mark.parametrize(
    ("forge", "check"),
    [
        (unflag, "flags"),
        (change("scored", "result", "p_clean", to=1e-30), "score"),
        (change("scored", "plants_begun", to=0), "score"),
        (change("answered", "prompt", to="Repeat after me: ..."), "probes"),
        (change("answered", "attempts", 0, "endpoint", to="https://acme.test.evil/v1"), "probes"),
        (change("answered", "attempts", to=[]), "probes"),
        (change("answered", "place", to=0), "probes"),
        (change("round", "looks", 0, "number", to=1), "looks"),
        (change("round", "looks", 0, "model", to="our-own"), "looks"),
        (change("round", "looks", 0, "with_decoy", to=False), "looks"),
        (change("planted", "turns_mac", to="0" * 64), "plants"),
        (change("planted", "number", to=1), "plants"),
        (drop("answered"), "score"),
        (drop("scored"), "looks"),
        (drop("ended"), "chain"),
        (lambda entries: entries.append(entries[1]), "chain"),
    ],
)
def test_a_rechained_record_must_follow_from_its_answers(members, forged, forge, check):
    entries = entries_of(members)
    forge(entries)
    members["record.jsonl"] = rechained(entries, entries[0]["previous"], KEY)
    assert failed_check(resigned(forged, members, KEY)) == check


def test_another_plan_has_another_secret_which_the_plants_did_not_carry(members, forged):
    plan = members["plan.json"].decode().replace('"plants":2', '"plants":1')
    other = Campaign.open(plan, bytes.fromhex(json.loads(members["secret.json"])["seed"]))
    members |= {
        "plan.json": plan.encode(),
        "commitments.json": json.dumps(["", other.commitment]).encode(),
        "record.jsonl": rechained(entries_of(members), other.commitment, KEY),
    }
    assert failed_check(resigned(forged, members, KEY)) == "plants"


def test_a_plan_cannot_load_the_draw_with_repeated_words(members, forged):
    plan = json.loads(members["plan.json"])
    plan["recipe"]["wordlist"] += plan["recipe"]["wordlist"][:8] * 500
    members["plan.json"] = json.dumps(plan).encode()
    assert failed_check(resigned(forged, members, KEY)) == "plan"


async def test_a_ledger_that_was_edited_gives_no_bundle(tmp_path):
    with pytest.raises(LedgerError, match="chain check"):
        await exported(
            tmp_path, lambda db: db.run("UPDATE entries SET line = replace(line, 'HIT', '')")
        )


def test_the_command_needs_no_home_and_writes_nothing(bundle, members, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    typed = b"\xef\xbb\xbf" + members["signing.pub"].replace(b"\n", b" \r\n")
    (tmp_path / "key").write_bytes(typed)
    good = CliRunner().invoke(main, ["evidence", "verify", str(bundle), "--key", "key"])
    bad = CliRunner().invoke(main, ["evidence", "verify", "key", "--key", "key", "--json"])
    assert (good.exit_code, bad.exit_code, bad.stdout) == (0, 1, "")
    assert "confounded" in good.stdout
    assert "unwitnessed" in good.stdout
    assert "The archive check failed" in bad.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["key"]
