"""The keyed function, the tails, and the promise that a p-value makes."""

import math
import os
import random
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from dye4ai_proxy.watermark import Key
from dye4ai_proxy.watermark.image import image_mark
from dye4ai_proxy.watermark.tails import Binomial, Gamma, log_tail
from dye4ai_proxy.watermark.text import SCHEMES, Christ, Kuditipudi, KuditipudiITS, Unigram
from dye4ai_proxy.watermark.text.nucleus import Nucleus

KEY = Key(bytes(32))


def assert_honest(p_values):
    """No level is passed more often than it says, beyond a one-in-10,000 fluke."""
    for level in (0.3, 0.1, 0.01, 0.001):
        flagged = sum(p <= level for p in p_values)
        assert stats.binom.sf(flagged - 1, len(p_values), level) > 1e-4, level


@given(st.lists(st.integers(0, 2**24 - 1), min_size=1, max_size=5))
def test_the_keyed_function_is_aes_of_its_packed_fields(fields):
    block = sum(field << 24 * n for n, field in enumerate(fields)).to_bytes(16, "little")
    output = Cipher(algorithms.AES(KEY.secret), modes.ECB()).encryptor().update(block)
    assert KEY.uniform(*fields) == (int.from_bytes(output[:8], "little") >> 12 | 1) / 2**52


@pytest.mark.parametrize("fields", [(2**24,), (-1,), (0,) * 6])
def test_fields_that_could_collide_are_refused(fields):
    with pytest.raises(ValueError, match="24 bits"):
        KEY.uniform(*fields)


def test_keys_stay_the_same_from_release_to_release_and_differ_by_name():
    assert KEY.child("é", 1).secret.hex()[:16] == "f3971c551e8d0aab"
    assert len({KEY.child(*names) for names in [("a", "b"), ("ab",), ("a, b",), ("",), ()]}) == 5
    assert "secret" not in repr(KEY)


@given(st.integers(1, 400), st.floats(0.05, 0.95), st.floats(0, 1))
def test_tails_agree_with_scipy(n, chance, where):
    k, score = round(where * n), where * (2 * n + 30)
    assert math.exp(log_tail(Binomial(n, chance), k)) == pytest.approx(
        stats.binom.sf(k - 1, n, chance), rel=1e-8, abs=1e-200
    )
    assert math.exp(log_tail(Gamma(n), score)) == pytest.approx(stats.gamma.sf(score, n), rel=1e-8)


def test_far_tails_do_not_underflow():
    assert log_tail(Binomial(5000, 0.25), 5000) == pytest.approx(5000 * math.log(0.25))
    assert log_tail(Gamma(2), 5000) == pytest.approx(math.log(5001) - 5000)


@pytest.mark.parametrize("name", ["unigram", "kgw", "gumbel"])
def test_human_text_is_flagged_no_more_than_p_says_even_when_repeated(name):
    if not (folder := os.environ.get("DYE4AI_TEST_CORPUS")):
        pytest.skip("DYE4AI_TEST_CORPUS is not set")
    words = (Path(folder) / "mt-bench-questions.jsonl").read_text("utf-8").split()
    ids, chance = np.unique(words, return_inverse=True)[1], random.Random(1)
    starts = [chance.randrange(len(ids) - 200) for _ in range(1000)]
    for cut in (lambda n: ids[n : n + 200], lambda n: np.tile(ids[n : n + 40], 10)):
        marks = (SCHEMES[name](KEY.child(n)) for n in range(len(starts)))
        assert_honest([mark.detect(cut(n)).p_value for mark, n in zip(marks, starts, strict=True)])


@pytest.mark.parametrize(
    ("make", "tokens"),
    [
        (Christ, [7, 9] * 10),
        (lambda key: Kuditipudi(key, decoys=9), [7, 9] * 10),
        (lambda key: KuditipudiITS(key, decoys=9), [7] * 20),
        (lambda key: Kuditipudi(key, decoys=0), [7] * 600),
    ],
)
def test_a_search_over_alignments_is_paid_for(make, tokens):
    assert_honest([make(KEY.child(n)).detect(tokens).p_value for n in range(100)])


@pytest.mark.parametrize("scheme", ["lsb", "dwt-dct-svd"])
def test_a_flat_image_is_flagged_no_more_than_p_says(scheme):
    flat = np.full((64, 64, 3), 255, np.uint8)
    assert_honest([image_mark(scheme, KEY.child(n)).detect(flat).p_value for n in range(300)])


@pytest.mark.parametrize("gamma", [0.1, 0.25, 0.5, 0.75])
def test_the_corrected_bound_holds_for_every_way_to_edit(gamma):
    mark = Unigram(KEY, gamma)

    def z(green, n):
        return (green - gamma * n) / math.sqrt(n * gamma * (1 - gamma))

    for n, cut, added, swapped in product((16, 50), range(6), range(6), range(6)):
        for green in range(cut + swapped, n + 1):
            fall = z(green, n) - z(green - cut - swapped, n - cut + added)
            assert fall <= mark.z_fall(n, cut + added + swapped) + 1e-9


@settings(max_examples=30)
@given(st.integers(50, 150), st.integers(0, 8))
def test_a_text_withstands_its_certified_edits_and_no_more(greens, reds):
    mark, vocabulary = Unigram(KEY), np.arange(1000)
    is_green = mark.numbers(vocabulary) < mark.gamma
    green, red = vocabulary[is_green].tolist(), vocabulary[~is_green].tolist()

    def after(edits):
        return mark.detect(green[edits : greens + reds] + red[: reds + edits])

    details = after(0).details
    assert after(details["certified_edits"]).detected
    assert not after(details["certified_edits"] + 1).detected
    if details["z"] > 6:
        assert after(details["certified_edits_by_z"]).details["z"] > 6


@pytest.mark.parametrize(
    "choose",
    [
        lambda key, nucleus: Kuditipudi(key, 0).choose(nucleus, 3),
        lambda key, nucleus: KuditipudiITS(key, 0).choose(nucleus, 3),
        lambda key, nucleus: Christ(key).narrow(nucleus, [1], 3).at(float(key.uniform(0))),
    ],
)
def test_a_keyed_sampler_keeps_the_models_probabilities(choose):
    nucleus = Nucleus(np.array([0, 5, 6, 2**16]), np.array([0.5, 0.25, 0.15, 0.1]))
    chosen = [choose(KEY.child(n), nucleus) for n in range(1000)]
    counts = [chosen.count(token) for token in nucleus.tokens]
    assert stats.chisquare(counts, 1000 * nucleus.chances).pvalue > 1e-3


@pytest.mark.parametrize(("top_p", "kept"), [(1e-9, [2]), (0.7, [0, 2]), (1, [0, 2, 3])])
def test_the_nucleus_holds_the_likeliest_tokens(top_p, kept):
    assert Nucleus.of(np.array([0.3, 0, 0.6, 0.1], np.float32), top_p).tokens.tolist() == kept
