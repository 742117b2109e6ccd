"""Exact tests of one null: the answers are independent of the secret."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from fractions import Fraction
from math import comb

_LETTERS = re.compile(r"[^\W\d_]+")


def words_of(text: str) -> list[str]:
    """Return the case-folded runs of letters in `text`."""
    return _LETTERS.findall(text.casefold())


def ranks(secret: Iterable[str], wordlist: Collection[str], answers: Iterable[str]) -> list[int]:
    """Return, in order, how many list words are said at least as often as each secret word.

    A word counts once an answer, and ties go against the secret. So a vendor gains nothing by
    repeating a word, or by reciting the whole list.
    """
    listed = frozenset(wordlist)
    said = Counter(word for answer in answers for word in listed.intersection(words_of(answer)))
    return sorted(sum(said[other] >= said[word] for other in listed) for word in secret)


def rank_test(sorted_ranks: list[int], list_size: int) -> Fraction:
    """Return the chance that a secret drawn at random would rank this well."""
    k = len(sorted_ranks)

    def tail(j: int, r: int) -> Fraction:
        """The chance that at least j secret words lie among the r most said."""
        ways = sum(comb(r, i) * comb(list_size - r, k - i) for i in range(j, k + 1))
        return Fraction(ways, comb(list_size, k))

    # The factor k pays for having picked the best j.
    return min(Fraction(1), k * min(tail(j, r) for j, r in enumerate(sorted_ranks, start=1)))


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
