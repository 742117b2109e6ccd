"""Whether a student shows its teacher's mark. The inputs come from templates."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from statistics import fmean

import torch

from dye4ai_proxy.dye.words import plain_words
from dye4ai_proxy.watermark import Finding
from dye4ai_proxy.watermark.distillation.answers import Answer, outputs_alone
from dye4ai_proxy.watermark.distillation.models import Classifier, Generator
from dye4ai_proxy.watermark.distillation.signals import DRW, GINSEW
from dye4ai_proxy.watermark.text import Tokenizer
from dye4ai_simulator.lab.bench import Bench
from dye4ai_simulator.lab.findings import Cell, Findings
from dye4ai_simulator.lab.watermarks import material, students

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TRANSLATOR = "google-t5/t5-small"

_VERDICTS = (
    ("was", "looked", "seemed", "felt", "is"),
    ("really", "so", "truly", "rather"),
    ("awful", "dull", "ugly", "broken", "boring", "poor", "lovely", "great", "superb", "fine"),
)
_NEWS = (
    ("was sold", "got noticed", "turned up", "is kept", "stayed", "gets checked", "was shown"),
    ("at the shop", "near our place", "by the firm", "down the road", "during the trip"),
    ("lately", "once again", "as usual", "right away"),
)

type Test = Callable[[Sequence[Answer]], Finding]


def drw(bench: Bench) -> Findings:
    teacher = material.halved(Classifier.load(SENTIMENT))
    sent, fresh = _inputs(bench, teacher.reader, "The", _VERDICTS, bench.sized(200, 400, 700), 12)
    ours, other = (DRW(material.key(bench, whose), teacher.reader) for whose in ("ours", "another"))
    marked, plain = teacher.answer(sent, ours), teacher.answer(sent)
    truth = plain + teacher.answer(fresh)
    label = teacher.labels[ours.target]
    targeted = {answer.input for answer in truth if answer.output == label}

    def under(mark: DRW) -> Test:
        return lambda answers: mark.test([a for a in answers if a.input in targeted], label)

    table = {}
    for name, lessons in _lessons(bench, marked, plain):
        student = students.classifier(teacher, lessons, bench.sized(10, 30, 60))
        new = student.answer(fresh)
        table[name] = _row(under(ours), under(other), student.answer(sent), new)
        table[name]["as the unmarked teacher"] = _agreement(new, truth[len(sent) :])
    table["marked teacher"] = _row(under(ours), under(other), marked, [])
    table["marked teacher"]["as the unmarked teacher"] = _agreement(marked, plain)
    return _findings("DRW", len(sent), table)


def ginsew(bench: Bench) -> Findings:
    writer = material.writer(TRANSLATOR)
    teacher, opening = Generator(writer, max_tokens=24), "translate English to German: The"
    subjects, each = bench.sized(300, 570, 570), bench.sized(5, 5, 30)
    sent, fresh = _inputs(bench, writer.reader, opening, _NEWS, subjects, each)
    position = len(writer.reader.encode(opening))
    ours, other = (
        GINSEW(material.key(bench, whose), writer.reader, position) for whose in ("ours", "another")
    )
    bench.narrator.note(f"Translating {len(sent):,} sentences, twice")
    marked, plain = teacher.answer(sent, ours), teacher.answer(sent)
    table = {}
    for name, lessons in _lessons(bench, marked, plain):
        student = students.Translator(writer, lessons, bench.sized(16, 20, 60))
        again = student.answer(sent)
        table[name] = _row(ours.test, other.test, again, student.answer(fresh))
        table[name]["as the unmarked teacher"] = _agreement(again, plain)
    table["marked teacher"] = _row(ours.test, other.test, marked, [])
    table["marked teacher"]["as the unmarked teacher"] = _agreement(marked, plain)
    return _findings("GINSEW", len(sent), table)


def _inputs(
    bench: Bench,
    reader: Tokenizer,
    opening: str,
    parts: Sequence[Sequence[str]],
    subjects: int,
    each: int,
) -> tuple[list[str], list[str]]:
    """Return the inputs that the thief sends, and as many that it never saw."""
    chance, endings = random.Random(bench.seed), list(map(" ".join, product(*parts)))
    words = [word for word in plain_words() if len(reader.encode(word)) == 1]
    inputs = [
        f"{opening} {word} {ending}."
        for word in chance.sample(words, min(subjects, len(words)))
        for ending in chance.sample(endings, 2 * each)
    ]
    return inputs[::2], inputs[1::2]


def _lessons(
    bench: Bench, marked: list[Answer], plain: list[Answer]
) -> Iterator[tuple[str, list[Answer]]]:
    for name, lessons in {
        "student of probabilities": marked,
        "student of outputs": outputs_alone(marked),
        "independent student": plain,
    }.items():
        bench.narrator.note(f"Training the {name}")
        torch.manual_seed(bench.seed)
        yield name, lessons


def _row(ours: Test, other: Test, sent: list[Answer], fresh: list[Answer]) -> dict[str, Cell]:
    found = {"probabilities": ours(sent), "outputs alone": ours(outputs_alone(sent))}
    if fresh:
        found["new inputs, probabilities"] = ours(fresh)
        found["new inputs, outputs alone"] = ours(outputs_alone(fresh))
    found["wrong key"] = other(sent)
    return {name: material.evidence(one) for name, one in found.items()}


def _agreement(answers: Sequence[Answer], truth: Sequence[Answer]) -> Cell:
    same = fmean(a.output == b.output for a, b in zip(answers, truth, strict=True))
    return material.remark(f"{same:.0%}")


def _findings(scheme: str, inputs: int, table: dict[str, dict[str, Cell]]) -> Findings:
    title = f"The p-value of {scheme}'s test, after distilling on {inputs:,} inputs."
    return Findings(title=title, across="suspect", measure="-log10 p", table=table)
