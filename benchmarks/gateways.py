"""Our two listeners beside a direct call and four other gateways, in one run. It needs Linux,
nginx and npm.

scripts/run python benchmarks/gateways.py [NAME...]
"""

import sys
from collections import defaultdict
from functools import partial
from statistics import median, quantiles

import uvloop

from dye4ai_proxy.dialects import DIALECTS
from rig import table
from rig.gateways import rig
from rig.load import exchange, requests, streams

ROUNDS = 5
SECONDS = 1.0


def loads():
    small, timed = requests(2000), partial(exchange, seconds=SECONDS)

    def sending(request, **options):
        return lambda gateway: timed(gateway, *request, **options)

    return {
        "2 KB": sending(small),
        "400 KB": sending(requests(400_000)),
        "400 KB in one message": sending(requests(400_000, turn_size=400_000)),
        "2 KB, new connection": sending(small, reconnects=True),
        "Stream chunk": lambda gateway: streams(gateway, 20, 150, 10, over=0.5),
        "One at a time": sending(small, clients=1),
    } | {name: sending(requests(2000, name), seconds=SECONDS / 2) for name in list(DIALECTS)[1:]}


def takes(gateway, load):
    if load in DIALECTS:
        return gateway.pid and not gateway.translates
    return gateway.streams or load != "Stream chunk"


async def measure(gateways):
    """The gateways take turns, so that a slow spell of the machine falls on them all."""
    costs, each_load = defaultdict(list), loads()
    for gateway in gateways.values():
        await each_load["2 KB"](gateway)
    for _ in range(ROUNDS):
        for load, run in each_load.items():
            for name, gateway in gateways.items():
                if takes(gateway, load):
                    costs[load, name].append(await run(gateway))
    return costs


def report(gateways, costs, idle):
    def cpu(load, name):
        return median(one.cpu for one in costs[load, name]) if costs[load, name] else None

    def waits(load, name):
        found = [1000 * wait for one in costs[load, name] for wait in one.waits]
        return quantiles(found, n=100)[49::49] if found else (None, None)

    def share(load, name):
        ours = name.startswith("ours") and "mitmdump" in gateways
        shown = f"{1e6 * (cpu(load, name) or 0):,.0f}" * bool(cpu(load, name))
        return f"{shown} ({cpu(load, name) / cpu(load, 'mitmdump'):.2f})" if ours else shown

    names = [name for name in gateways if name != "direct"]
    each_load = [load for load in dict.fromkeys(load for load, _ in costs) if load[:3] != "One"]
    table(
        ["CPU, µs (share of mitmdump's)", *names],
        [[load, *(share(load, name) for name in names)] for load in each_load],
    )
    base = waits("One at a time", "direct")
    figures = {
        "Added latency, p50, ms": lambda name: waits("One at a time", name)[0] - base[0],
        "Added latency, p99, ms": lambda name: waits("One at a time", name)[1] - base[1],
        "First byte of a stream, p50, ms": lambda name: waits("Stream chunk", name)[0],
        "Requests a second, 2 KB": lambda name: median(one.rate for one in costs["2 KB", name]),
        "Memory when idle, MB": lambda name: idle[name] or None,
        "Memory after all loads, MB": lambda name: gateways[name].megabytes() or None,
    }
    table(["", *gateways], [[label, *map(figure, gateways)] for label, figure in figures.items()])


if __name__ == "__main__":
    with rig() as bench:
        starts = {
            "direct": bench.direct,
            "nginx": bench.nginx,
            "mitmdump": bench.mitmdump,
            "LiteLLM": bench.litellm,
            "Portkey": bench.portkey,
            "ours, proxy": partial(bench.ours, "proxy"),
            "ours, base URL": partial(bench.ours, "base_url"),
        }
        wanted = ("direct", *(sys.argv[1:] or starts))
        gateways = {name: start() for name, start in starts.items() if name.startswith(wanted)}
        idle = {name: gateway.megabytes() for name, gateway in gateways.items()}
        report(gateways, uvloop.run(measure(gateways)), idle)
