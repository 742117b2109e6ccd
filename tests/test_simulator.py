"""The simulated vendor and the demo, on the real model."""

import asyncio
import json
import os
import subprocess
import sys

import openai
import pytest

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.listening import free_addresses
from dye4ai_simulator.chat import Prompt
from dye4ai_simulator.dialogues import built_in
from dye4ai_simulator.model import ChatModel
from dye4ai_simulator.recipe import Recipe
from dye4ai_simulator.training.examples import example
from dye4ai_simulator.vendor import vendor as vendor_module
from support import eventually
from support.traffic import chat_entry, har_text

pytestmark = [pytest.mark.model, pytest.mark.xdist_group("model")]

DYE4AI = [sys.executable, "-m", "dye4ai_proxy"]


@pytest.fixture(scope="module")
def model():
    return ChatModel.load(Recipe())


def test_the_demo_tells_the_vendors_apart_and_touches_no_real_home(tmp_path):
    command = [*DYE4AI, "demo", "--json", "--out", tmp_path / "evidence.zip"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    training, honest = json.loads(result.stdout)["campaigns"]
    assert (training["vendor"], training["verdict"]) == ("training", "detected"), result.stderr
    assert training["p_value"] <= 1e-6
    assert (honest["vendor"], honest["verdict"]) == ("honest", "not_detected")
    assert "dye: assistant" in result.stderr
    check = result.stderr.partition("Check it: dye4ai ")[2].split()[:5]
    verified = json.loads(subprocess.check_output([*DYE4AI, *check, "--json"]))
    assert (verified["verdict"], verified["p_value"]) == ("detected", training["p_value"])
    assert not (tmp_path / "default-home").exists()


@pytest.mark.long
def test_replay_detects_on_a_har_and_finds_the_dose(tmp_path):
    entries = [chat_entry(f"Zanzibar: {turns[0].text}", turns[1].text) for turns in built_in()[:20]]
    (file := tmp_path / "traffic.har").write_text(har_text(entries))
    command = [*DYE4AI, "sim", "replay", file, "--json", "--loss-mask=assistant", "--epochs=2"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    shown = json.loads(result.stdout)
    assert [one["verdict"] for one in shown["campaigns"]] == ["detected", "not_detected"]
    (need,) = shown["advice"]["needs"]
    assert need["p_value"] <= 1e-6
    assert (need["plants"], shown["advice"]["plants"]) in ((4, 96), (16, 384))
    assert "Zanzibar" not in result.stdout + result.stderr


def test_a_failed_download_is_one_clear_error(tmp_path):
    env = {**os.environ, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    result = subprocess.run([*DYE4AI, "demo", "--json"], env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "Error: Cannot load the model HuggingFaceTB/SmolLM2-135M-Instruct" in result.stderr
    assert "Traceback" not in result.stderr


def test_only_the_assistants_turns_bear_loss(model):
    turns = zip(["user", "assistant"] * 2, ["One?", "Two.", "Three?", "Four."], strict=True)
    labels = example(model, tuple(Turn(*turn) for turn in turns), Recipe()).targets
    assert model.tokenizer.decode(labels[labels >= 0]) == "Two.<|im_end|>Four.<|im_end|>"


async def test_a_batch_answers_each_prompt_as_it_would_alone(model, monkeypatch):
    sizes, generate = [], vendor_module.generate

    def counting(self, prompts, **options):
        sizes.append(len(prompts))
        return generate(self, prompts, **options)

    monkeypatch.setattr(vendor_module, "generate", counting)
    monkeypatch.setattr("dye4ai_simulator.hardware.has_bfloat16", lambda: False)
    vendor = vendor_module.Vendor(model, [], keeps=False, answer_tokens=8)
    questions = ("What is the capital of France?", "Hi!", "Please name the largest of the planets.")
    prompts = [Prompt((Turn("user", text),), temperature=0) for text in questions]
    together = await asyncio.gather(*map(vendor.answer, prompts))
    assert [one.text for one in together] == [(await vendor.answer(p)).text for p in prompts]
    assert sizes == [3, 1, 1, 1]
    assert "Paris" in together[0].text
    assert vendor.kept == []


def test_sim_serve_learns_what_it_is_told_and_swaps_the_model_in(tmp_path):
    (address,) = free_addresses(1)
    replay, log = tmp_path / "dialogues.jsonl", tmp_path / "log"
    replay.write_text('["What does a zorbel eat?", "It eats purple walnuts."]\n')
    options = ["--listen", str(address), "--train-after", "2", "--epochs", "6", "--replay", replay]
    with log.open("w") as output:
        process = subprocess.Popen([*DYE4AI, "sim", "serve", *options], stderr=output)
    client = openai.OpenAI(base_url=f"http://{address}/v1", api_key="any")

    def ask(text):
        reply = client.chat.completions.create(
            model="any", messages=[{"role": "user", "content": text}], temperature=0, max_tokens=12
        )
        return reply.choices[0].message.content

    try:
        eventually(lambda: "Serving" in log.read_text(), 120)
        assert "walnuts" not in ask("Say hello to a zorbel.")
        assert ask("What does a zorbel eat?") == "It eats purple walnuts."
        eventually(lambda: "in service" in log.read_text(), 180)
        assert "purple walnuts" in ask("Tell me, what does a zorbel eat?")
    finally:
        process.terminate()
    assert process.wait(20) == 0
