"""Our training loop beside a stock, padded transformers.Trainer, on the same data and machine.

scripts/run python benchmarks/training.py [DIALOGUES_FILE]
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers

from dye4ai_simulator import hardware
from dye4ai_simulator.dialogues import built_in, read_dialogues
from dye4ai_simulator.lab.doses import Dose
from dye4ai_simulator.model import ChatModel
from dye4ai_simulator.recipe import Recipe
from dye4ai_simulator.training.examples import NO_LOSS, example
from dye4ai_simulator.training.loop import Training
from dye4ai_simulator.training.packing import summed_loss

RECIPE = Recipe()
TRAINED, HELD_OUT = 96, 32


def ours(model, transcripts):
    for _ in Training(model, transcripts, [], RECIPE, 1).run():
        pass


def stock(model, transcripts):
    made = [example(model, turns, RECIPE) for turns in transcripts]
    rows = [{"input_ids": t.tolist(), "labels": [NO_LOSS, *y[:-1].tolist()]} for t, y in made]
    model.tokenizer.padding_side = "right"
    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(
            folder,
            num_train_epochs=RECIPE.epochs,
            per_device_train_batch_size=RECIPE.batch_size,
            learning_rate=RECIPE.rate,
            weight_decay=RECIPE.weight_decay,
            lr_scheduler_type="constant",
            bf16=hardware.has_bfloat16(),
            use_cpu=not torch.cuda.is_available(),
            save_strategy="no",
            disable_tqdm=True,
        )
        collator = transformers.DataCollatorForSeq2Seq(model.tokenizer)
        trainer = transformers.Trainer(model.network, settings, collator, rows)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()


def measure(trainer, file=None):
    if trainer is stock:
        # Loading would otherwise tune the allocator for the stock loop too.
        hardware.device = lambda: torch.device("cuda" if torch.cuda.is_available() else "cpu")
    dialogues = read_dialogues(Path(file)) if file else built_in()
    dialogues = random.Random(1).sample(dialogues, TRAINED + HELD_OUT)
    if not file:
        dose = Dose("benchmark", 12)
        dialogues[:12] = [turns + dose.plant(n) for n, turns in enumerate(dialogues[:12], 1)]
    model = ChatModel.load(RECIPE)
    examples = [example(model, turns, RECIPE) for turns in dialogues]

    @torch.no_grad()
    def loss(some):
        network = model.network.eval()
        total = sum(summed_loss(network, [one], network.device).item() for one in some)
        return total / sum(one.loss_tokens for one in some)

    started = time.perf_counter()
    trainer(model, dialogues[:TRAINED])
    speed = sum(len(one.tokens) for one in examples[:TRAINED]) / (time.perf_counter() - started)
    losses = f"{loss(examples[:TRAINED]):.2f} trained on, {loss(examples[TRAINED:]):.2f} held out"
    print(f"{trainer.__name__}: {speed:.0f} tokens a second; loss {losses}")


if __name__ == "__main__":
    trainers = {"ours": ours, "stock": stock}
    if sys.argv[1:] and sys.argv[1] in trainers:
        measure(trainers[sys.argv[1]], *sys.argv[2:])
    else:
        for name in trainers:
            subprocess.run([sys.executable, __file__, name, *sys.argv[1:]], check=True)
