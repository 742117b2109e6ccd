import hashlib
import hmac
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from dye4ai_proxy.dye.base import Reply
from dye4ai_proxy.dye.draw import Draw, Source
from dye4ai_proxy.dye.mirrored import Mirrored
from dye4ai_proxy.dye.paper import Paper
from dye4ai_proxy.dye.primed import Primed
from dye4ai_proxy.dye.rehearsal import rehearse
from dye4ai_proxy.dye.wordings import built_in, wordings_for
from dye4ai_proxy.dye.words import wordlist
from dye4ai_proxy.errors import InputError
from dye4ai_proxy.verdict.exact import corrected, words_of

SOURCE = Source(b"s" * 32, b"c" * 32)
STYLES = ["mirrored", "primed", "paper"]
ENCODINGS = ["decimal", "hex", "octal", "binary", "words"]


def primed(seed=b"seed", **wordings):
    return Primed.design(Draw(seed, b""), wordings)


def paper(**options):
    return Paper.design(Draw(b"seed", b""), {}, statement="s", signature=b"sig", **options)


def paper_items():
    block = hmac.digest(SOURCE.seed, b"dye\0" + SOURCE.commitment + bytes(8), "sha256")
    digest = hashlib.md5(b"sig" + block).hexdigest()
    return [int(digest[place : place + 4], 16) for place in range(0, 32, 4)]


def play(dye, number, replies):
    said = next(script := dye.plant(number))
    for reply in replies:
        try:
            said += script.send(dye.agrees(number, reply))
        except StopIteration:
            return [turn.text for turn in said]
    raise AssertionError("the script did not end")


def test_the_list_has_1024_words_that_no_wording_or_cue_uses():
    listed = set(wordlist())
    assert len(listed) == len(wordlist()) == 1024
    assert all(words_of(word) == [word] for word in listed)
    texts = [t for style in STYLES for ts in built_in(style).values() for t in ts]
    texts += [p.prompt for n in range(60) for p in primed(bytes([n])).dye(SOURCE).probes(1)]
    assert not listed.intersection(words_of(" ".join(texts)))


def test_draws_are_uniform_and_distinct():
    draw = Draw(b"key", b"label")
    values = [draw.below(24) for _ in range(12_000)]
    assert chisquare([values.count(value) for value in range(24)]).pvalue > 0.001
    assert sorted(draw.sample(range(8), 8)) == list(range(8))


def test_the_secret_follows_the_documented_derivation():
    """Stored campaigns are scored by this derivation, so it can never change."""
    blocks = (
        hmac.digest(SOURCE.seed, b"dye\0" + SOURCE.commitment + n.to_bytes(8), "sha256")
        for n in range(20)
    )
    secret = list(dict.fromkeys(wordlist()[int.from_bytes(b) % 1024] for b in blocks))[:8]
    fact = next(primed().dye(SOURCE).plant(1))[1]
    assert [word for word in words_of(fact.text) if word in wordlist()] == secret


@given(st.binary(min_size=32, max_size=32), st.integers(1, 1000))
def test_a_primed_secret_stands_in_the_assistants_turn_alone(seed, number):
    recipe = primed(seed)
    dye, decoy = recipe.dye(Source(seed)), recipe.decoy(Source(seed))
    question, fact, again = next(dye.plant(number))
    assert [question.role, fact.role, again.role] == ["user", "assistant", "user"]
    assert re.search(r"\b[a-z]{9} ", recipe.subject)
    assert recipe.subject in question.text
    assert not set(wordlist()).intersection(words_of(question.text + again.text))
    replies = [Reply(probe, fact.text) for probe in dye.probes(number)]
    assert len(replies) == 20
    assert dye.score(replies).recall == {"words": 8}
    assert decoy.score(replies).p_look > 1e-8


@given(st.binary(min_size=32, max_size=32), st.integers(1, 1000))
def test_each_mirrored_half_first_appears_in_an_answer_and_suffices(seed, number):
    recipe = Mirrored.design(Draw(seed, b""), {})
    dye = recipe.dye(Source(seed))
    (turns,) = rehearse(recipe, dye, number)
    asked, primed_half, note, other_half = (
        set(words_of(turn.text)).intersection(wordlist()) for turn in turns
    )
    assert (asked, note, primed_half & other_half) == (set(), set(), set())
    assert (len(recipe.wordlist), len(primed_half), len(other_half)) == (768, 32, 32)
    assert rehearse(recipe, dye, number + 1)[0][1] != turns[1]
    for answer in turns[1::2]:
        assert dye.score([Reply(dye.probes(1)[0], answer.text)]).p_look < 1e-50


@pytest.mark.parametrize("with_logprobs", [False, True])
def test_picking_the_best_mirrored_test_is_paid_for(with_logprobs):
    chance, recipe = random.Random(1), Mirrored.design(Draw(b"seed", b""), {})
    masses = {word: chance.random() for word in recipe.wordlist} if with_logprobs else None
    texts = (" ".join(chance.sample(recipe.wordlist, 200)) for _ in range(5))
    replies = [Reply(None, text, masses) for text in texts]
    values = [recipe.dye(Source(bytes([n]))).score(replies).p_look for n in range(200)]
    assert 0 < sum(p <= 0.5 for p in values) <= 100


def test_primed_probes_vary_by_look_but_not_by_secret():
    one, other = primed().dye(SOURCE), primed().dye(Source(b"t" * 32))
    assert one.probes(1) == other.probes(1)
    assert len(set(one.probes(1)) & set(one.probes(2))) < 10


def test_the_paper_style_has_its_wordings_and_none_holds_a_digit():
    wordings = built_in("paper")
    assert (len(set(wordings["questions"])), len(set(wordings["inducements"]))) == (25, 10)
    assert not re.search(r"\d", str(wordings))


def test_algorithm_1_tests_induces_and_verifies():
    recipe, items = paper(), paper_items()
    right = f"It is {items[2]}."
    test, induce, verify = play(recipe.dye(SOURCE), 3, ["Perhaps 7.", "I see.", right])
    shown = ", ".join(map(str, [*recipe.hints[0], *items[:2]]))
    assert len(recipe.hints[0]) == 3
    assert all(shown in text for text in (test, induce, verify))
    assert [str(items[2]) in text for text in (test, induce, verify)] == [False, True, False]
    assert induce.startswith("No. ")
    assert play(recipe.dye(SOURCE), 3, [right] * 3)[1].startswith("Yes. ")


def test_algorithm_1_gives_up_after_three_inducements():
    assert len(play(paper().dye(SOURCE), 1, ["No idea."] * 50)) == 1 + 3 * 2


def test_algorithm_2_reports_top_n_and_mode():
    dye, items = paper().dye(SOURCE), paper_items()
    probes = dye.probes(1)
    assert [probe.item for probe in probes] == sorted(list(range(8)) * 7)
    right_at = {0: {0, 1, 2, 3}, 1: {2}, 2: {4}, 3: {6}}
    replies = [
        Reply(probe, str(items[probe.item] if n % 7 in right_at.get(probe.item, ()) else 1))
        for n, probe in enumerate(probes)
    ]
    assert dye.score(replies).recall == {"top_1": 1, "top_3": 2, "top_5": 3, "mode": 1}


@pytest.mark.parametrize(("known", "significant"), [(2, False), (3, True)])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_three_items_are_needed(encoding, known, significant):
    recipe = paper(encoding=encoding)
    dye, items = recipe.dye(SOURCE), paper_items()
    replies = [
        Reply(probe, f"{probe.prompt} That is {recipe.spell([items[probe.item]])}.")
        for probe in dye.probes(1)
        if probe.item < known
    ]
    assert (corrected(float(dye.score(replies).p_look), 1) <= 1e-6) is significant


def test_an_answer_has_one_guess():
    dye = paper().dye(SOURCE)
    spray = " ".join(map(str, [1, *paper_items()]))
    assert dye.score([Reply(probe, spray) for probe in dye.probes(1)]).p_look == 1


def test_pooled_tries_are_paid_for():
    dye, items = paper().dye(SOURCE), paper_items()
    replies = [Reply(probe, str(items[0])) for probe in dye.probes(1)[:7]]
    assert dye.score(replies * 30).p_look > 29 * dye.score(replies).p_look


def test_own_hints_show_no_item():
    prompts = " ".join(probe.prompt for probe in paper(own_hints=True).dye(SOURCE).probes(1))
    assert not set(map(int, re.findall(r"\d+", prompts))) & set(paper_items())


@given(st.sampled_from(ENCODINGS), st.lists(st.integers(0, 65535)))
def test_every_encoding_reads_what_it_writes(encoding, items):
    recipe = paper(encoding=encoding)
    assert list(recipe.codec.read(f"So: **{recipe.spell(items)}**.")) == items


def test_decimal_reads_separators_and_skips_what_is_out_of_range():
    assert list(paper().codec.read(f"{'9' * 5000}, 70000, 12,345 or 8")) == [12345, 8]


@pytest.mark.parametrize(
    ("custom", "message"),
    [
        ({"question": ["{subject} {parts}"]}, "no wordings called 'question'"),
        ({"questions": []}, "must list 1 to"),
        ({"questions": "{subject} {parts}"}, "must list 1 to"),
        ({"questions": ["What are the {parts}?"]}, "Wording 1 of questions lacks {subject}"),
        ({"questions": ["{subject} {parts}: {secret}?"]}, "uses {secret}"),
    ],
)
def test_bad_wordings_are_named(custom, message):
    with pytest.raises(InputError, match=re.escape(message)):
        wordings_for("primed", custom)


def test_braces_in_a_wording_stay_text():
    recipe = primed(questions=["{parts} of {subject} as {subject.__class__} {} {"])
    assert next(recipe.dye(SOURCE).plant(1))[0].text.endswith("as {subject.__class__} {} {")
