"""Times each command and page on a small home, and on one with a million scripted probe answers.

scripts/run python benchmarks/commands.py [FOLDER]

The large home takes minutes to make. Given a folder, it is kept there for the next run.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from dye4ai_proxy.campaign import summary
from dye4ai_proxy.home import Home, private_pem
from dye4ai_proxy.ledger import campaigns, entries
from dye4ai_proxy.ledger.migrations import migrated
from dye4ai_proxy.ledger.sqlite import Sqlite
from dye4ai_proxy.record import facts, looks
from rig import table
from rig.load import requests
from rig.vendor import answer
from support.records import KEYS, plant, send, started
from support.site import Site
from support.traffic import har_entry
from support.vendor import MockVendor

HOMES = {"Small": (1, 4), "Large": (20, 589)}
"""Campaigns, and the rounds of each. A round has 85 answers."""
CAPTURE_BYTES = 10**9


def audit(db, config, rounds):
    """Write a record straight out, where the daemon would take a transaction for each answer."""
    campaign = started(db, style="mirrored", plants=96, config=config)
    for _ in range(96):
        plant(db, campaign)
    history, words = entries.history(db, campaign.plan), campaign.plan.recipe.wordlist
    attempts = {
        key: send(db, campaign, ("probe", 0, len(key)), key) for key in ("company", "other")
    }

    def add(fact):
        entries.append(db, KEYS, campaign.id, fact)
        history.add(facts.Entry(0, "", time.time(), fact))
        return fact

    for number in range(1, rounds + 1):
        planned = history.looks_for("manual", [("unrelated", "m"), ("planting", "m")])
        add(facts.Round(number, "manual", planned))
        for look, key in zip(planned, ("other", "company"), strict=True):
            pairs = []
            for slot in looks.slots(campaign, look):
                said = " ".join(random.choices(words, k=12))
                fact = facts.Answered(
                    look.number, slot.place, slot.probe.prompt, attempts[key], said
                )
                pairs.append((slot, add(fact)))
            add(facts.Scored(look.number, 96, looks.assess(campaign, pairs)))
    summary.keep(db, history, campaign.commitment)


def filled(folder, vendor, count, rounds):
    kept = folder / f"{count}-{rounds}.db"
    site = Site(Path(tempfile.mkdtemp(dir=folder)), vendor)
    home = Home(site.home)
    home.dye_key_file.write_text(KEYS.dye_key.hex())
    home.signing_key_file.write_bytes(private_pem(KEYS.signing_key))
    home.create()
    if not kept.exists():
        with closing(migrated(Sqlite(home.ledger_file))) as db:
            for _ in range(count):
                with db.transaction(write=True):
                    audit(db, home.config(), rounds)
        home.ledger_file.rename(kept)
    shutil.copy(kept, home.ledger_file)
    return site


def timed(work, repeats):
    seconds = []
    for _ in range(repeats):
        started_at = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started_at)
    return median(seconds)


def measure(site):
    def run(command):
        dye4ai = [Path(sys.executable).with_name("dye4ai"), *command.split()]
        subprocess.run(
            dye4ai, cwd=site.home, env=os.environ | site.env, stdout=subprocess.DEVNULL, check=True
        )

    with closing(Sqlite(site.home / "ledger.db")) as db:
        name, found = (
            campaigns.stored(db)[0].id,
            {"Probe answers": f"{entries.count_answers(db):,}"},
        )
    found["serve, until ready"] = timed(site.serve, 1)
    for page in ("/", "/metrics"):
        found[f"GET {page}"] = timed(lambda page=page: site.get(page).raise_for_status(), 5)
    for command, repeats in {
        "--help": 9,
        "status": 9,
        "events": 3,
        "pause": 3,
        "resume": 1,
        "reload": 1,
        "exec -- true": 3,
        "doctor": 1,
        "campaign show ID": 3,
        "campaign start acme --model m --dry-run": 1,
        "report --out report.html": 1,
        "backup --out backup.zip": 1,
        "evidence export ID --out e.zip --yes": 1,
        "evidence verify e.zip --key signing.pub": 1,
    }.items():
        found[command] = timed(lambda line=command: run(line.replace("ID", name)), repeats)
    site.stop()
    shutil.rmtree(site.home.parent)
    return found


def inspect(folder):
    """Half of the capture is in 2 KB requests, and half in 400 KB ones."""
    file, parts = folder / "capture.har", []
    for size in (2000, 400_000):
        path, (body, *_) = requests(size)
        reply = answer(path.encode()).partition(b"\r\n\r\n")[2].decode()
        entry = json.dumps(har_entry(path, json.loads(body), reply))
        parts += [entry] * (CAPTURE_BYTES // 2 // len(entry))
    with file.open("w") as har:
        har.write('{"log": {"entries": [')
        har.writelines(f"{entry}," for entry in parts)
        har.write(parts[0] + "]}}")
    started_at = time.perf_counter()
    command = [sys.executable, "-m", "dye4ai_proxy", "inspect", file, "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    lines = sum(1 for _ in process.stdout)
    peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6
    row = [f"{lines:,} of {len(parts) + 1:,}", time.perf_counter() - started_at, peak]
    table(["inspect, 1 GB: exchanges", "Seconds", "Peak MB"], [row])
    file.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, MockVendor(tls=True).running() as vendor:
        folder = Path(*sys.argv[1:] or [scratch])
        inspect(folder)
        found = [measure(filled(folder, vendor, *size)) for size in HOMES.values()]
        table(["Seconds", *HOMES], [[name, *(one[name] for one in found)] for name in found[0]])
