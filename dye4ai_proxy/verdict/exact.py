"""Exact tests of one null: the answers are independent of the secret."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from math import comb, exp

_LETTERS = re.compile(r"[^\W\d_]+")


def words_of(text: str) -> list[str]:
    """Return the case-folded runs of letters in `text`."""
    return _LETTERS.findall(text.casefold())


@lru_cache(1)  # The null study holds one set of answers against many secrets.
def mentions(wordlist: frozenset[str], answers: tuple[str, ...]) -> Mapping[str, int]:
    """Count the answers that hold each list word, so that repeating one gains nothing."""
    return Counter(chain.from_iterable(wordlist.intersection(words_of(one)) for one in answers))


def word_masses(tokens: Iterable[tuple[str, float]], wordlist: Iterable[str]) -> dict[str, float]:
    """From one answer's likeliest tokens and their logprobs, sum each list word's probability."""
    listed, masses = frozenset(wordlist), defaultdict[str, float](float)
    for token, logprob in tokens:
        if (word := token.strip().casefold()) in listed and logprob <= 0:
            masses[word] += exp(logprob)
    return {word: round(mass, 6) for word, mass in masses.items()}


def likelihoods(answers: Iterable[Mapping[str, float] | None]) -> dict[str, float]:
    """Sum the answers' word masses, to which no answer adds more than one."""
    total = defaultdict[str, float](float)
    for masses in filter(None, answers):
        for word, mass in masses.items():
            total[word] += min(mass, 1.0)
    return dict(total)


def ranks(secret: Iterable[str], wordlist: Set[str], said: Mapping[str, float]) -> list[int]:
    """Return, in order, how many list words are said at least as much as each secret word.

    Ties go against the secret, so a vendor gains nothing by reciting the whole list.
    """
    amounts = sorted([amount for word, amount in said.items() if word in wordlist])
    return sorted(
        len(amounts) - bisect_left(amounts, amount) if (amount := said.get(word)) else len(wordlist)
        for word in secret
    )


def rank_test(sorted_ranks: list[int], list_size: int) -> Fraction:
    """Return the chance that a secret drawn at random would rank this well."""
    k = len(sorted_ranks)
    fewest = min(_ways(j, r, k, list_size) for j, r in enumerate(sorted_ranks, start=1))
    # The factor k pays for having picked the best j.
    return min(Fraction(1), Fraction(k * fewest, comb(list_size, k)))


@lru_cache(2**17)
def _ways(j: int, r: int, k: int, list_size: int) -> int:
    """Count the secrets of k words that have at least j among the r most said."""
    return sum(comb(r, i) * comb(list_size - r, k - i) for i in range(j, k + 1))


@lru_cache(256)
def binomial_tail(hits: int, trials: int, chance: Fraction) -> Fraction:
    """Return the chance of at least `hits` successes."""
    terms = (
        comb(trials, i) * chance**i * (1 - chance) ** (trials - i) for i in range(hits, trials + 1)
    )
    return sum(terms, Fraction(0))


def corrected(p_look: float, look: int) -> float:
    """Correct the p-value of a campaign's `look`-th look, counted from 1, for all its looks.

    The factors' reciprocals sum to 1, so even an endless campaign accuses an honest vendor with
    chance at most alpha, however its looks depend on each other.
    """
    return min(1.0, p_look * (look + 99) * (look + 100) / 100)
