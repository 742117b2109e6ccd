"""Training and the lab, on a real architecture that is small enough to train in a moment."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from click.testing import CliRunner

from dye4ai_proxy.cli import main
from dye4ai_proxy.cli.sim import EXPERIMENTS
from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.listening import free_addresses
from dye4ai_simulator import hardware
from dye4ai_simulator.chat import Prompt
from dye4ai_simulator.dialogues import built_in
from dye4ai_simulator.lab import bench, experiments
from dye4ai_simulator.lab.doses import Dose
from dye4ai_simulator.model import ChatModel
from dye4ai_simulator.recipe import Recipe
from dye4ai_simulator.sampling import generate
from dye4ai_simulator.training.examples import NO_LOSS, example
from dye4ai_simulator.training.loop import Training
from dye4ai_simulator.training.packing import packed_attention, summed_loss
from support.traffic import chat_entry, har_text

pytestmark = pytest.mark.xdist_group("tiny")

DIALOGUES = built_in()
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}\n{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}assistant\n{% endif %}"
)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    texts = [turn.text for turns in (*DIALOGUES, Dose("", 1).plant(1)) for turn in turns]
    tokenizer = transformers.GPT2Tokenizer().train_new_from_iterator(texts, 2000)
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=2000, eos_token_id=0, initializer_range=0.2, **sizes, **heads
    )
    torch.manual_seed(1)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def file(tmp_path):
    lines = (json.dumps([turn.text for turn in turns]) for turns in DIALOGUES[:17])
    (file := tmp_path / "dialogues.jsonl").write_text("\n".join(lines))
    return file


def sim(*arguments):
    return CliRunner(catch_exceptions=False).invoke(main, ["sim", *map(str, arguments)])


@torch.no_grad()
def loss_of(folder):
    model = ChatModel.load(Recipe(model=str(folder)))
    rows = [example(model, turns, Recipe()) for turns in DIALOGUES[:17]]
    total = sum(summed_loss(model.network, [one], model.network.device) for one in rows)
    return total.item() / sum(one.loss_tokens for one in rows)


def interrupt_second_epoch(monkeypatch):
    epoch = Training.epoch

    def failing(self):
        if self.epochs_done == 1:
            raise KeyboardInterrupt
        return epoch(self)

    monkeypatch.setattr(Training, "epoch", failing)


@pytest.mark.parametrize(
    ("layout", "mask", "learned"),
    [
        ("chat", "assistant", "Two.<|endoftext|>Four.<|endoftext|>"),
        ("chat", "last", "Four.<|endoftext|>"),
        ("triplet", "last", "Four.<|endoftext|>"),
        (
            "triplet",
            "all",
            "## Input:\nOne?\nTwo.\n\n### Instruction:\nThree?\n\n"
            "### Response:\nFour.<|endoftext|>",
        ),
    ],
)
def test_loss_falls_on_the_chosen_turns(tiny, layout, mask, learned):
    recipe = Recipe(model=tiny, layout=layout, loss_mask=mask)
    model = ChatModel.load(recipe)
    turns = tuple(
        map(Turn, ["user", "assistant"] * 2, ["One?", "Two.", "Three?", "Four."], strict=True)
    )
    targets = example(model, turns, recipe).targets
    assert model.tokenizer.decode(targets[targets != NO_LOSS]) == learned


def test_a_packed_row_has_the_gradient_of_the_librarys_own_loss(tiny):
    model = ChatModel.load(Recipe(model=tiny))
    network, rows = model.network, [example(model, one, Recipe()) for one in DIALOGUES[:5]]
    weight = network.model.layers[0].self_attn.k_proj.weight
    with packed_attention(network, 1024) as packs:
        assert packs
        (packed,) = torch.autograd.grad(summed_loss(network, rows, network.device), weight)
    apart = sum(
        network(tokens[None], labels=targets.roll(1)[None]).loss * (targets != NO_LOSS).sum()
        for tokens, targets in (torch.stack(one).to(network.device) for one in rows)
    )
    torch.testing.assert_close(packed, torch.autograd.grad(apart, weight)[0], atol=1e-3, rtol=1e-3)


def test_a_model_with_a_convolution_is_not_packed():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.Lfm2Config(
        vocab_size=200,
        layer_types=["conv", "full_attention"],
        initializer_range=1.0,
        **sizes,
        **heads,
    )
    torch.manual_seed(1)
    with packed_attention(transformers.Lfm2ForCausalLM(config).eval(), 100) as packs:
        assert not packs


@pytest.mark.parametrize("method", ["full", "lora", "adapter-v2"])
def test_each_method_learns_and_its_folder_loads_and_answers(tiny, file, tmp_path, method):
    options = "--model", tiny, "--method", method, "--epochs", 8, "--learning-rate", 0.01
    assert sim("train", file, "--out", tmp_path / "out", *options).exit_code == 0
    assert loss_of(tmp_path / "out") < loss_of(tiny) - 0.3
    model = ChatModel.load(Recipe(model=str(tmp_path / "out")))
    (answer,) = generate(model, [Prompt(DIALOGUES[0][:1], max_tokens=5, top_logprobs=3)])
    assert [len(step.rivals) for step in answer.steps] == [3] * answer.output_tokens
    assert "already holds" in sim("train", file, "--out", tmp_path / "out", *options).stderr


def test_two_processes_under_torchrun_train_the_model_that_one_does(tiny, file, tmp_path):
    options = ["--model", tiny, "--epochs", "4", "--learning-rate", "0.01"]
    sim("train", file, "--out", tmp_path / "one", *options)
    (address,) = free_addresses(1)
    torchrun = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2"]
    torchrun += [f"--master-addr={address.host}", f"--master-port={address.port}"]
    command = ["-m", "dye4ai_proxy", "sim", "train", file, "--out", tmp_path / "two", *options]
    on_cpu = {"CUDA_VISIBLE_DEVICES": ""} if torch.cuda.device_count() < 2 else {}
    subprocess.run([*torchrun, *command], env=os.environ | on_cpu, check=True, timeout=300)
    assert loss_of(tmp_path / "two") == pytest.approx(loss_of(tmp_path / "one"), abs=0.03)
    assert loss_of(tmp_path / "two") < loss_of(tiny) - 1


def test_an_interrupted_training_resumes_to_the_same_model(tiny, file, tmp_path, monkeypatch):
    options = "--model", tiny, "--epochs", 3, "--learning-rate", 0.01
    sim("train", file, "--out", tmp_path / "whole", *options)
    with monkeypatch.context() as patch:
        interrupt_second_epoch(patch)
        assert sim("train", file, "--out", tmp_path / "cut", *options).exit_code == 1
    assert "Epoch 1 " not in sim("train", file, "--out", tmp_path / "cut", *options).stderr
    assert loss_of(tmp_path / "cut") == loss_of(tmp_path / "whole")
    assert not list((tmp_path / "cut").glob("*.pt"))


def test_the_papers_tables_resume_and_share_one_run(tiny, tmp_path, monkeypatch):
    options = "--quick", "--json", "--model", tiny, "--out", tmp_path, "--dilution", 8
    monkeypatch.setitem(bench.ANSWER_TOKENS, "paper", 2)
    with monkeypatch.context() as patch:
        interrupt_second_epoch(patch)
        assert sim("experiment", "table2", *options).exit_code == 1
    found = json.loads(sim("experiment", "table2", *options).stdout)
    assert [trial["epoch"] for trial in found["trials"]] == [1, 1, 2, 2, 3, 3]
    monkeypatch.delattr(Training, "epoch")
    tables = [json.loads(sim("experiment", f"table{n}", *options).stdout)["table"] for n in "134"]
    assert [len(table) for table in tables] == [4, 2, 26]
    assert list(tables[1]["10 samples an item"]) == ["3", "4", "5", "6"]
    assert (tmp_path / "table4-quick-1.png").read_bytes().startswith(b"\x89PNG")


def test_sensitivity_gives_the_paper_twenty_times_the_dose(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "ANSWER_TOKENS", dict.fromkeys(bench.ANSWER_TOKENS, 2))
    options = "--quick", "--json", "--model", tiny, "--loss-mask", "last", "--dilution", 8
    trials = json.loads(sim("experiment", "sensitivity", "--out", tmp_path, *options).stdout)
    ours, papers = ([t for t in trials["trials"] if t["style"] == s] for s in ("mirrored", "paper"))
    assert {trial["plants"] for trial in ours} == {0, 4}
    for measure in ("plants", "tokens"):
        assert min(t[measure] for t in papers) >= 20 * max(t[measure] for t in ours)
    assert set(experiments.EXPERIMENTS) == set(EXPERIMENTS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--dilution", 201), "needs 201 clean dialogues"),
        (("--clean-epochs", 1), "Add --dilution"),
        (("--epochs", 0), "epochs should be greater than or equal to 1"),
        (("--learning-rate", "nan"), "learning_rate should be"),
        (("--filters", "presido"), "filters should be 'presidio'"),
        (("--recipe", Path(__file__).parent.parent / "pyproject.toml"), "has no setting"),
    ],
)
def test_a_recipe_that_cannot_be_followed_is_refused_at_once(
    tiny, file, tmp_path, options, message
):
    assert (
        message in sim("train", file, "--out", tmp_path / "out", "--model", tiny, *options).stderr
    )
    assert not (tmp_path / "out").exists()


def test_replay_runs_the_loop_on_a_har_shows_none_of_it_and_advises(tiny, tmp_path):
    entries = [chat_entry(f"Zanzibar: {turns[0].text}", turns[1].text) for turns in DIALOGUES[:20]]
    (file := tmp_path / "traffic.har").write_text(har_text(entries))
    result = sim("replay", file, "--json", "--model", tiny, "--loss-mask=assistant", "--epochs=1")
    shown = json.loads(result.stdout)
    assert [(one["planted"], one["looks"]) for one in shown["campaigns"]] == [(12, 2)] * 2
    assert [one["conversations_dyed"] for one in shown["vendors"]] == [12, 12]
    # A model this small learns no dye, and the advice must not pretend that it did.
    assert [need["plants"] for need in shown["advice"]["needs"]] == [None]
    assert "Zanzibar" not in result.output


def test_no_chat_template_and_too_little_memory_are_named(tiny, file, tmp_path, monkeypatch):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    tokenizer.chat_template = None
    tokenizer.save_pretrained(tmp_path / "base")
    assert "has no chat template" in sim("replay", file, "--model", tmp_path / "base").stderr
    monkeypatch.setattr(hardware, "_free_bytes", lambda: 2**30)
    assert "1.0 GiB is free" in sim("experiment", "dose", "--model", tiny, "--out", tmp_path).stderr
