"""The daemon when idle, under 2,000 streams at once, and over many conversations. It needs Linux.

scripts/run python benchmarks/capacity.py [idle|streams|conversations...]
"""

import sys
import time
from itertools import count

import uvloop

from rig import table
from rig.gateways import rig
from rig.load import exchange, requests, streams

STREAMS = 2000
IDLE_SECONDS = 30


def idle(bench):
    gateway = bench.ours("proxy")
    time.sleep(3)
    before = gateway.cpu()
    time.sleep(IDLE_SECONDS)
    share = 100 * (gateway.cpu() - before) / IDLE_SECONDS
    table(["Idle, MB", "% of a core"], [[gateway.megabytes(), share]])


def at_once(bench):
    rows = []
    for listener, seconds in (("proxy", 100), ("base_url", 60)):
        gateway, sizes = bench.ours(listener), []

        def weigh(gateway=gateway, sizes=sizes):
            sizes.append(gateway.megabytes())

        options = {"over": 0.4 * seconds, "connected": False, "all_open": weigh}
        uvloop.run(streams(gateway, STREAMS, 20, 50 * seconds, **options))
        if not sizes:
            raise RuntimeError("A stream ended before the last had begun.")
        rows.append([listener, sizes[0], gateway.megabytes()])
    table([f"{STREAMS:,} streams, all intact", "MB with all open", "MB after"], rows)


def conversations(bench):
    """Each is new. They fall idle after a second, so the tap follows, screens and releases them."""
    rows = []
    for listener, size, total in (
        ("base_url", 2000, 200_000),
        ("base_url", 400_000, 10_000),
        ("proxy", 2000, 200_000),
        ("proxy", 400_000, 10_000),
    ):
        gateway, (path, (body, *_)) = bench.ours(listener, idle_seconds=1), requests(size)
        bodies = (body.replace(b'"content": "', b'"content": "%d ' % n, 1) for n in count())
        sizes = []
        for _ in range(5):
            uvloop.run(exchange(gateway, path, bodies, total=total // 5))
            sizes.append(gateway.megabytes())
        rows.append([f"{listener}, {total:,} of {size // 1000} KB", *sizes])
        bench.site.stop(kill=True)
    table(["MB, by conversations so far", "20%", "40%", "60%", "80%", "100%"], rows)


if __name__ == "__main__":
    parts = {"idle": idle, "streams": at_once, "conversations": conversations}
    for name in sys.argv[1:] or parts:
        with rig() as bench:
            parts[name](bench)
