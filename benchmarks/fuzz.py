"""Fuzzes one of the parsers in tests/support/fuzzing.py. An input that crashes it is kept here.

scripts/run uv pip install --group fuzz
scripts/run python benchmarks/fuzz.py exchange|coding|headers|capture|settings [SECONDS]
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["dye4ai_proxy"]):
    import rig  # noqa: F401
    from support import fuzzing


def main(name, seconds=60):
    target = getattr(fuzzing, name)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(fuzzing.seeds()[target]):
            Path(corpus, str(number)).write_bytes(seed)
        limits = f"-max_total_time={seconds}", "-timeout=5", "-max_len=8192"
        atheris.Setup([sys.argv[0], corpus, *limits], target, custom_mutator=mutate)
        atheris.Fuzz()


def mutate(data, most, seed):
    """Bytes changed at random seldom leave valid JSON, so half the time a value is swapped."""
    return fuzzing.reshaped(data, seed)[:most] if seed % 2 else atheris.Mutate(data, most)


if __name__ == "__main__":
    main(*sys.argv[1:])
