"""What the benchmarks share: a vendor, the gateways in front of it, and a load."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))


def table(header, rows):
    """Print rows in Markdown, with each number to three figures."""

    def cell(value):
        if isinstance(value, float):
            return f"{float(f'{value:.3g}'):,g}"
        return "" if value is None else str(value)

    lines = [header, ["---"] * len(header), *rows]
    print(*(f"| {' | '.join(map(cell, line))} |" for line in lines), "", sep="\n", flush=True)
