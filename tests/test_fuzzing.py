"""A quick, seeded pass over the fuzzer's targets, and each kind of input that it has found."""

import pytest

from support import fuzzing


@pytest.mark.parametrize("name", ["exchange", "coding", "headers", "capture", "settings"])
def test_no_reshaped_input_raises(name):
    target = getattr(fuzzing, name)
    seeds = fuzzing.seeds()[target]
    for number in range(1500):
        target(fuzzing.reshaped(seeds[number % len(seeds)], number))
