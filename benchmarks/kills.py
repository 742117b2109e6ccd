"""The test suite's random kills, a hundred times over.

scripts/run python benchmarks/kills.py [KILLS [SEED]]
"""

import sys
import tempfile
from pathlib import Path

from rig import table
from support.kills import survive_kills
from support.site import Site
from support.vendor import MockVendor


def main(kills=100, seed=1):
    with tempfile.TemporaryDirectory() as folder, MockVendor(tls=True).running() as vendor:
        site = Site(Path(folder), vendor)
        try:
            met = survive_kills(site, kills, seed)
        finally:
            site.stop(kill=True)
    table(["Kills survived", *met], [[kills, *met.values()]])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
