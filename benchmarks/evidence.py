"""Times the commands that read a record, on scripted campaigns of several lengths.

scripts/run python benchmarks/evidence.py [ROUNDS...]
"""

import asyncio
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from dye4ai_proxy.home import Home, private_pem
from dye4ai_proxy.ledger import Ledger
from support.records import KEYS, plant, run_round, started


def audit(db, rounds):
    campaign = started(db, style="mirrored", plants=96)
    words = campaign.plan.recipe.wordlist
    for _ in range(96):
        plant(db, campaign)
    for _ in range(rounds):
        run_round(db, campaign, lambda _: " ".join(random.sample(words, 30)))
    return campaign.id


async def fill(home, rounds):
    home.dye_key_file.write_text(KEYS.dye_key.hex())
    home.signing_key_file.write_bytes(private_pem(KEYS.signing_key))
    home.create()
    async with Ledger.open(home.ledger_file) as ledger:
        return await ledger.write(audit, rounds)


def measure(rounds):
    with tempfile.TemporaryDirectory() as folder:
        name = asyncio.run(fill(Home(Path(folder)), rounds))
        for command in (
            "status",
            "report --out report.html",
            f"evidence export {name} --out evidence.zip --yes",
            "evidence verify evidence.zip --key signing.pub",
        ):
            started_at = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "dye4ai_proxy", *command.split()],
                cwd=folder,
                env={**os.environ, "DYE4AI_HOME": folder},
                capture_output=True,
                check=True,
            )
            print(f"{rounds} rounds: {time.perf_counter() - started_at:5.1f} s for {command}")
        print(f"The bundle has {Path(folder, 'evidence.zip').stat().st_size / 2**20:.1f} MiB.")


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or [104, 1040]):
        measure(count)
