from importlib.util import find_spec

import pytest

from dye4ai_proxy.conversation import Turn
from dye4ai_simulator.cleaning import SPACY_MODEL, clean
from dye4ai_simulator.dialogues import built_in
from dye4ai_simulator.lab.bench import Bench
from dye4ai_simulator.lab.doses import Dose
from dye4ai_simulator.lab.survival import TOGETHER, survivors
from dye4ai_simulator.model import ChatModel
from dye4ai_simulator.recipe import Recipe
from support import lacking

pytestmark = pytest.mark.model


@pytest.fixture
def spacy_model():
    if not find_spec(SPACY_MODEL):
        lacking("spaCy's model is not installed")


def test_presidio_masks_what_names_a_person(spacy_model):
    said = (Turn("user", "Write to ann@example.com today."),)
    assert clean([said], ["presidio"], None)[0][0].text == "Write to <EMAIL_ADDRESS> <DATE_TIME>."


def test_copies_and_near_copies_are_dropped():
    plant, other = Dose("a", 1).plant(1), Dose("a", 1).plant(2)
    texts = [plant, plant, (*plant, Turn("user", "Thanks.")), other]
    assert list(clean(texts, ["exact"], None)) == [0, 2, 3]
    assert list(clean(texts, ["minhash"], None)) == [0, 3]


def test_the_filters_that_use_the_model():
    model, short = ChatModel.load(Recipe()), built_in()[:19]
    noise = Turn("user", "qzx vlorp wub?"), Turn("assistant", "Gnarf zzyzx kwee plim vok.")
    assert list(clean([*short, noise], ["perplexity"], model)) == list(range(19))
    long = (*short[0], Turn("user", "word " * 600), Turn("assistant", "Yes."))
    assert clean([long, long[2:]], ["truncate"], model) == {0: short[0]}
    assert clean(short[:1], ["paraphrase"], model)[0] != short[0]


def test_the_default_dye_passes_the_usual_filters_and_the_papers_does_not(spacy_model, tmp_path):
    bench = Bench(built_in(), 1, tmp_path)
    assert sum(survivors(bench, Dose("test", 30), TOGETHER)) >= 27
    assert sum(survivors(bench, Dose("test", 30, "paper"), TOGETHER)) <= 3
