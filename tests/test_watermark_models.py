"""Marks in text and in a model's answers, on tiny networks of real architectures."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from click.testing import CliRunner

from dye4ai_proxy.cli import main
from dye4ai_proxy.cli.watermark import text as text_commands
from dye4ai_proxy.home import Home
from dye4ai_proxy.watermark import Key
from dye4ai_proxy.watermark.distillation.answers import Answer
from dye4ai_proxy.watermark.distillation.models import Classifier, GinsewProcessor
from dye4ai_proxy.watermark.distillation.server import model_app
from dye4ai_proxy.watermark.distillation.signals import DRW, GINSEW
from dye4ai_proxy.watermark.distillation.wrapped import Wrapped
from dye4ai_proxy.watermark.text import SCHEMES, Kuditipudi, Tokenizer
from dye4ai_proxy.watermark.text.processors import Sampling, processor
from dye4ai_proxy.watermark.text.writer import Writer
from dye4ai_simulator.lab.watermarks import edits, students

KEY = Key(bytes(32))
WORDS = [f"w{n}" for n in range(600)]
INPUTS = [f"w1 {word}" for word in WORDS]


def run(*arguments):
    return CliRunner().invoke(main, ["watermark", *map(str, arguments)], catch_exceptions=False)


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(autouse=True)
def home(no_real_home):
    home = Home.locate()
    home.create()
    home.dye_key_file.write_text("00" * 32)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    vocabulary = {word: n for n, word in enumerate(["<end>", "<unk>", *WORDS])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex("[ \n]"), "removed")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", pad_token="<end>"
    )
    tokenizer.chat_template = "{{ messages[0].content }}"
    sizes = {"vocab_size": len(vocabulary), "hidden_size": 16, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 1, "intermediate_size": 16, "eos_token_id": 0}
    torch.manual_seed(0)
    writer = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
    writer.generation_config.suppress_tokens = [0]
    classifier = transformers.BertForSequenceClassification(transformers.BertConfig(**sizes))
    classifier.classifier.bias.data = torch.tensor([2.0, 0.0])
    for name, network in {"writer": writer, "classifier": classifier}.items():
        network.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    return folder


@pytest.fixture(scope="module")
def writer(models):
    return Writer.load(str(models / "writer"))


@pytest.fixture
def marked(models, tmp_path):
    file = tmp_path / "marked.txt"
    options = ["--scheme", "kgw", "--model", models / "writer", "--seed", 1, "--out", file]
    assert "is marked" in run("generate", "w1", "--max-tokens", 80, *options).stderr
    return file


def detect(models, *arguments):
    return run("detect", *arguments, "--scheme", "kgw", "--tokenizer", models / "writer", "--json")


def test_the_command_line_offers_every_scheme():
    assert tuple(SCHEMES) == text_commands.SCHEMES


@pytest.mark.parametrize("name", SCHEMES)
def test_a_processor_marks_every_row_under_its_key_alone(writer, name):
    ours, other = SCHEMES[name](KEY), SCHEMES[name](KEY.child("other"))
    mark, prompts = processor(ours, Sampling(seed=1)), torch.tensor([[5], [5], [6]])
    torch.manual_seed(1)
    for length in (3, 90):  # Used again, a processor starts afresh.
        rows = writer.network.generate(
            prompts.to(writer.network.device),
            logits_processor=[mark],
            do_sample=True,
            top_k=0,
            max_new_tokens=length,
        )[:, 1:].tolist()
    assert rows[0] != rows[1]
    assert all(ours.detect(row).detected for row in rows)
    assert ours.detect(rows[0][2:]).detected
    assert other.detect(rows[0]).p_value > 1e-3
    assert ours.detect(rows[0][:15]).p_value == 1


def test_kuditipudi_aligns_a_text_that_lost_every_third_token(writer):
    mark = Kuditipudi(KEY)
    (text,) = writer.generate(["w1"], mark, 60, Sampling(seed=1))
    found = mark.detect(np.delete(writer.reader.encode(text), slice(None, None, 3)))
    assert "cost" in found.details
    assert found.p_value == pytest.approx(0.01)


def test_the_way_a_text_is_saved_changes_nothing(models, marked, tmp_path):
    text = marked.read_text().replace(" ", "\n", 9)
    forms = [f"\ufeff{text}", text.replace("\n", "\r\n"), text.replace("\n", "\r"), f"\n{text}\n"]
    forms.append(text.replace(" ", "\xa0").replace("\n", "\t\n"))
    for n, form in enumerate(forms):
        (tmp_path / f"{n}.txt").write_bytes(form.encode())
    found = lines(detect(models, marked, *(tmp_path / f"{n}.txt" for n in range(len(forms)))))
    assert [one["p_value"] for one in found] == [found[0]["p_value"]] * 6
    assert found[0]["detected"]


def test_bad_files_are_named_and_the_others_are_scored(models, marked, tmp_path):
    bad = {"binary": b"\xff\xd8\xff", "nul": b"w\0001\0", "huge": b"w" * 2_000_001}
    for name, content in (bad | {"empty": b""}).items():
        (tmp_path / name).write_bytes(content)
    names = [tmp_path / name for name in (*bad, "missing", "")]
    result = detect(models, *names, tmp_path / "empty", marked)
    *failed, empty, good = lines(result)
    assert result.exit_code == 1
    assert all(str(name) in one["error"] for name, one in zip(names, failed, strict=True))
    assert (empty["p_value"], good["detected"]) == (1, True)
    assert "Too short" in empty["note"]


def test_the_best_of_several_recipients_is_named_and_paid_for(models, marked, tmp_path):
    file = tmp_path / "rewritten.txt"
    options = ["--scheme", "kgw", "--model", models / "writer", "--seed", 1, "--out", file]
    run("rewrite", marked, *options, "--recipient", "acme")
    (alone,) = lines(detect(models, file, "--recipient", "acme"))
    (both,) = lines(detect(models, file, "--recipient", "zenith", "--recipient", "acme"))
    assert both["recipient"] == "acme"
    assert both["p_value"] / alone["p_value"] == pytest.approx(2)
    assert not lines(detect(models, file))[0]["detected"]


def test_detection_imports_no_torch(models, marked):
    code = "import sys, dye4ai_proxy.cli as c; c.main(standalone_mode=False); print(*sys.modules)"
    options = ["--scheme", "kgw", "--tokenizer", models / "writer"]
    command = [sys.executable, "-c", code, "watermark", "detect", marked, *options]
    words = subprocess.check_output(command, text=True).split()
    assert "detected" in words
    assert not {"torch", "transformers", "scipy"}.intersection(words)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("detect {file} --scheme kgw --tokenizer {models}", "Cannot load the tokenizer"),
        ("generate w1 --scheme kgw --model {models}", "Cannot load the model"),
        ("generate w1 --scheme gumbel --strength 3", "has no --strength"),
        ("generate w1 --scheme kgw --strength nan", "out of range"),
        ("generate w1 --scheme kgw --top-p 0", "out of range"),
        ("generate w1 --scheme kgw --model {models}/writer --max-tokens 9999", "the model holds"),
        ("wrap {file} --scheme drw --model {models}/writer", "lacks weights"),
        ("wrap {file} --scheme drw --model {models}/classifier --target spam", "no class 'spam'"),
        ("test {file} --scheme drw --model {models}/classifier", "line 1 is not an answer"),
    ],
)
def test_an_error_names_its_cause(models, tmp_path, command, cause):
    (file := tmp_path / "input.txt").write_text("w1 w2")
    result = run(*(part.format(file=file, models=models) for part in command.split()))
    assert result.exit_code == 1
    assert cause in result.stderr


def test_without_the_extra_the_command_says_so(monkeypatch, models):
    monkeypatch.setitem(sys.modules, "diffusers", None)
    assert "needs the sim extra" in detect(models, "any.txt").stderr


@pytest.mark.parametrize("form", [[], ["--outputs-only"]])
@pytest.mark.parametrize(("scheme", "name"), [("drw", "classifier"), ("ginsew", "writer")])
def test_wrapped_answers_carry_the_mark_and_plain_ones_do_not(models, tmp_path, scheme, name, form):
    inputs, answers = tmp_path / "inputs.txt", tmp_path / "answers.jsonl"
    inputs.write_text("\n".join(INPUTS))
    options = ["--scheme", scheme, "--model", models / name, "--max-tokens", 3, *form]
    answers.write_text(run("wrap", inputs, *options, "--strength", 1).stdout)
    assert ("probabilities" in answers.read_text()) is not bool(form)

    def p_value(*arguments):
        return lines(run("test", *arguments, *options, "--json"))[0]["p_value"]

    assert p_value(answers) < 1e-6
    assert p_value(answers, "--recipient", "other") > 1e-3
    assert p_value(inputs, "--suspect", models / name) > 1e-3


def test_a_distilled_student_is_detected_and_an_independent_one_is_not(models):
    teacher = Classifier.load(str(models / "classifier"))
    mark, inputs = DRW(KEY, teacher.reader), INPUTS[:256]
    for lessons, is_stolen in (teacher.answer(inputs, mark), True), (teacher.answer(inputs), False):
        torch.manual_seed(0)
        student = students.classifier(teacher, lessons, epochs=15)
        assert mark.test(student.answer(inputs), teacher.labels[0]).detected is is_stolen


def test_the_wave_test_accuses_no_more_than_p_says(models):
    reader, chance = Tokenizer.load(str(models / "writer")), random.Random(1)
    answers = [Answer(text, chance.choice(WORDS)) for text in INPUTS[:20]]
    p = np.array([GINSEW(KEY.child(n), reader).test(answers).p_value for n in range(200)])
    assert 0 < np.mean(p <= 0.3) <= 0.3
    assert np.mean(p <= 0.05) <= 0.05


def test_marked_probabilities_follow_the_published_formulas(writer):
    drw, ginsew = DRW(KEY, writer.reader), GINSEW(KEY, writer.reader)
    shown = np.array([drw.mark(text, np.array([0.7, 0.2, 0.1]))[1] for text in INPUTS[:40]])
    assert shown.sum(axis=1) == pytest.approx(1)
    assert 10 < np.sum(shown[:, 0] != 0.7) < 30

    scores = torch.randn(4, 602, device=writer.network.device)
    after = GinsewProcessor(ginsew, INPUTS[:2])(None, scores).exp().cpu().numpy()
    first = ginsew.in_first_half(range(602))
    waves = ginsew.wave([ginsew.anchor(text) for text in INPUTS[:2]]).repeat(2)
    before = scores.softmax(-1).cpu().numpy() @ first
    assert after @ first == pytest.approx((before + 0.2 * (1 + waves)) / 1.4, abs=1e-4)
    assert after.sum(axis=1) == pytest.approx(1, abs=1e-4)


async def test_the_server_answers_under_the_mark_and_refuses_bad_requests(models):
    from aiohttp.test_utils import TestClient, TestServer

    wrapped, inputs = Wrapped.drw(str(models / "classifier")), INPUTS[:64]
    async with TestClient(TestServer(model_app(lambda some: wrapped.answer(some, KEY)))) as client:
        body = await (await client.post("/v1/answers", json={"inputs": inputs})).json()
        assert [Answer(**one) for one in body["answers"]] == wrapped.answer(inputs, KEY)
        for bad in (b"{", b"\xff", b'{"inputs": []}', b'{"inputs": [1]}', b'{"inputs": [""]}'):
            assert (await client.post("/v1/answers", data=bad)).status == 400


def test_word_edits_touch_the_share_that_they_are_asked_to():
    words, chance = WORDS[:100], random.Random(1)
    text = " ".join(words)
    assert len(edits.deletion(text, 0.3, chance).split()) == 70
    assert len((cropped := edits.cropping(text, 0.3, chance)).split()) == 70
    assert cropped in text
    assert sum(map(str.__ne__, edits.swapping(text, 0.3, chance).split(), words, strict=True)) == 30


@pytest.mark.model
def test_a_real_models_text_is_detected_from_its_file(tmp_path):
    file, options = tmp_path / "story.txt", ["--scheme", "gumbel"]
    sampling = ["--max-tokens", 26, "--temperature", 1.3, "--seed", 1]
    run("generate", "Tell a story.", *options, *sampling, "--out", file)
    found = run("detect", file, *options, "--tokenizer", text_commands.MODEL, "--json")
    assert lines(found)[0]["p_value"] < 1e-6
