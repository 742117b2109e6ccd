"""Keeps a training's state between epochs, so that an interrupted one goes on from there."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from dye4ai_simulator import hardware
from dye4ai_simulator.training.loop import Training


def resumable(training: Training, file: Path, advance: Callable[[int, int], None]) -> Iterator[int]:
    """Yield each epoch's number as it ends. It counts as done once the caller has dealt with it."""
    if file.exists():
        training.restore(torch.load(file, map_location="cpu"))
    while not training.finished:
        for progress in training.epoch():
            advance(progress.step, progress.steps)
        yield training.epochs_done
        if hardware.is_first() and not training.finished:
            torch.save(training.state(), draft := file.with_suffix(".draft"))
            draft.replace(file)
    if hardware.is_first():
        file.unlink(missing_ok=True)
