import random
from fractions import Fraction
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, hypergeom

from dye4ai_proxy.dye.words import wordlist
from dye4ai_proxy.verdict.exact import binomial_tail, corrected, mentions, rank_test, ranks
from dye4ai_proxy.verdict.rules import Coverage, Look, judge

WORDS = wordlist()
SECRET = WORDS[100:108]


def p_look(answers, secret=SECRET, words=WORDS):
    listed = frozenset(words)
    return rank_test(ranks(secret, listed, mentions(listed, tuple(answers))), len(listed))


@pytest.mark.parametrize(
    ("answer", "p_value"),
    [
        (", ".join(SECRET), 2.8e-17),
        (" AND ".join(SECRET).upper(), 2.8e-17),
        (" ".join(SECRET[:5] + WORDS[:3]), 2.7e-7),
        (" ".join(WORDS), 1),
        (" ".join(WORDS + SECRET * 50), 1),
        ("".join(SECRET), 1),
        ("I do not know.", 1),
    ],
    ids=["all", "upper case", "five of eight", "spray", "spray and repeat", "run on", "none"],
)
def test_p_value_at_the_first_look(answer, p_value):
    assert corrected(float(p_look([answer] * 20)), 1) == pytest.approx(p_value, rel=0.02, abs=0)


@given(st.lists(st.integers(1, 1024), min_size=8, max_size=8).map(sorted))
def test_rank_test_agrees_with_scipy(found):
    tails = [hypergeom.sf(j - 1, 1024, r, 8) for j, r in enumerate(found, start=1)]
    assert float(rank_test(found, 1024)) == pytest.approx(min(1, 8 * min(tails)), rel=1e-6, abs=0)


@given(st.lists(st.lists(st.sampled_from(WORDS[:10])).map(" ".join), max_size=6))
def test_no_answers_beat_the_null_over_every_possible_secret(answers):
    values = sorted(p_look(answers, secret, WORDS[:10]) for secret in combinations(WORDS[:10], 3))
    assert all(Fraction(count, len(values)) <= p for count, p in enumerate(values, start=1))


def test_a_vendor_with_pet_words_is_accused_no_more_often_than_p():
    chance = random.Random(1)
    weights = [1 / rank for rank in range(1, len(WORDS) + 1)]
    answers = [" ".join(chance.choices(WORDS, weights, k=8)) for _ in range(20)]
    values = [p_look(answers, chance.sample(WORDS, 8)) for _ in range(600)]
    assert 0 < sum(p <= 0.1 for p in values) <= 60


@pytest.mark.parametrize(("hits", "p"), [(0, 1), (1, 8.5e-4), (2, 3.2e-7), (3, 6.8e-11)])
def test_the_papers_hits(hits, p):
    tail = float(binomial_tail(hits, 8, Fraction(7, 65536)))
    assert tail == pytest.approx(p, rel=0.01, abs=0)
    assert tail == pytest.approx(binom.sf(hits - 1, 8, 7 / 65536), rel=1e-9, abs=0)


def test_an_endless_campaign_spends_no_more_than_alpha():
    tiny = 1e-30
    assert 0.999 < sum(tiny / corrected(tiny, look) for look in range(1, 200_000)) <= 1
    assert corrected(tiny, 1) / tiny == pytest.approx(101)
    assert corrected(tiny, 730) / tiny == pytest.approx(6880.7)


def look(number, account, *significant, baseline=False):
    p = {kind: 1e-15 if kind in significant else 0.5 for kind in ("clean", "flagged", "decoy")}
    return Look(number, account == "unrelated", baseline, p["clean"], p["flagged"], p["decoy"])


@pytest.mark.parametrize(
    ("looks", "verdict"),
    [
        ([look(1, "unrelated"), look(2, "planting")], "not_detected"),
        ([look(1, "unrelated", "clean"), look(3, "unrelated")], "detected"),
        ([look(1, "unrelated"), look(2, "planting", "clean")], "retained"),
        ([look(1, "unrelated", "clean"), look(2, "planting", "flagged")], "detected"),
        ([look(1, "unrelated", "clean"), look(3, "unrelated", "flagged")], "detected"),
        ([look(1, "unrelated", "clean", "flagged")], "confounded"),
        ([look(1, "unrelated", "flagged"), look(3, "unrelated", "clean")], "confounded"),
        ([look(2, "planting", "clean"), look(3, "unrelated", "flagged")], "confounded"),
        ([look(2, "planting", "flagged")], "confounded"),
        ([look(1, "unrelated", "clean"), look(3, "unrelated", "decoy")], "confounded"),
        ([look(1, "unrelated", "clean", baseline=True)], "confounded"),
        ([look(1, "unrelated", baseline=True), look(3, "unrelated", "clean")], "detected"),
    ],
)
def test_the_first_rule_that_holds_wins(looks, verdict):
    assert judge(looks, Coverage(12, 96, 12, 20), 1e-6).verdict == verdict


@pytest.mark.parametrize(
    ("coverage", "verdict"),
    [
        (Coverage(11, 96, 11, 20), "insufficient"),
        (Coverage(12, 96, 11, 20), "insufficient"),
        (Coverage(12, 96, 12, 9), "insufficient"),
        (Coverage(12, 96, 12, 10), "not_detected"),
        (Coverage(4, 4, 4, 20), "not_detected"),
    ],
)
def test_silence_needs_coverage_but_recall_does_not(coverage, verdict):
    assert judge([look(1, "unrelated")], coverage, 1e-6).verdict == verdict
    assert judge([look(1, "unrelated", "clean")], coverage, 1e-6).verdict == "detected"


def test_a_late_look_pays_more_and_detected_cites_the_unrelated_account():
    coverage = Coverage(12, 12, 12, 20)
    assert judge([Look(730, True, False, 5e-9, 1, 1)], coverage, 1e-6).verdict == "not_detected"
    looks = [Look(1, True, False, 5e-9, 1, 1), Look(2, False, False, 1e-19, 1, 1)]
    assert judge(looks, coverage, 1e-6).p_value == pytest.approx(5.05e-7)
