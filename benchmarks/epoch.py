"""What the epoch benchmarks share: our training loop against the same network in a plain fp32 PyTorch loop.

Both sides see the same scans in batches of the same size. An epoch covers loading, augmentation, the forward
and backward passes and the optimiser, and neither validation nor checkpoints. An untimed step comes first.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.runtime.compute import Compute
from alveus.training.loop import Lesson, Sitting, train_network
from alveus.training.recipe import Recipe
from alveus.views.loading import identify, make_ready
from alveus.views.scans import Scans, Source, View
from alveus.workflows.rows import with_defaults

Seconds = np.ndarray  # on the clock, and of CPU time over all threads and loader processes


def arguments(description: str | None, scans: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scans", type=int, default=scans, help="scans in an epoch")
    parser.add_argument("--epochs", type=int, default=1, help="the fastest of them counts")
    parser.add_argument("--tiny", action="store_true", help="only check that the benchmark runs")
    return parser


def ready_scans(cohort: Path, views: Sequence[View], count: int, compute: Compute) -> Scans:
    """The first rows of a cohort, with these views in the cache."""
    rows = with_defaults(read_cohort(cohort, ReadOptions()).table, "T1")[:count]
    return make_ready(identify(rows, Source.reference, compute)[0], views)[0]


def our_epoch(network: nn.Module, lesson: Lesson, recipe: Recipe, epochs: int, compute: Compute) -> Seconds:
    timed = _Timed(lesson, recipe.batch, [])
    with tempfile.TemporaryDirectory() as folder:
        recipe = replace(recipe, epochs=1 + epochs, keep="last", patience=0)
        train_network(network, timed, recipe, Sitting("ours", (0,), Path(folder), compute))
    return np.diff(np.reshape(timed.marks, (-1, 2, 2)), axis=1)[1:, 0].min(axis=0)


def plain_epoch(
    network: nn.Module,
    dataset: Dataset,
    recipe: Recipe,
    epochs: int,
    compute: Compute,
    unpack: Callable[[Any], Sequence[Tensor]] = tuple,
    loader: type[DataLoader] = DataLoader,
) -> Seconds:
    """`unpack` turns the loader's batch into the network's inputs, followed by the labels."""
    device = compute.torch_device()
    network.to(device).train()
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[recipe.optimiser]
    momentum = {"momentum": recipe.momentum} if recipe.optimiser == "sgd" else {}
    optimiser = kind(trainable, recipe.learning_rate, weight_decay=recipe.weight_decay, **momentum)

    def step(batch: Any) -> None:
        *inputs, labels = (tensor.to(device) for tensor in unpack(batch))
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(*inputs), labels).backward()
        optimiser.step()

    step(next(iter(loader(dataset, batch_size=recipe.batch))))
    workers = 0 if torch.get_num_threads() == 1 else min(torch.get_num_threads(), 8)
    times = []
    for _ in range(epochs):
        start = _now()
        for batch in loader(dataset, batch_size=recipe.batch, shuffle=True, num_workers=workers):
            step(batch)
        times.append(_now() - start)
    return np.min(times, axis=0)


def report(name: str, ours: Seconds, plain: Seconds, compute: Compute) -> None:
    precision = "bf16" if compute.uses_bf16() else "fp32"
    print(f"{name}: {compute.torch_device()}, {torch.get_num_threads()} threads, ours in {precision}")
    for clock, our, their in zip(("wall", "CPU"), ours, plain, strict=True):
        print(f"  {clock:4}  plain {their:7.2f} s   ours {our:7.2f} s   {their / our:.2f}x")


@dataclass(frozen=True)
class _Timed:
    """A lesson that notes when each epoch's steps begin and end. Its first epoch is a single batch."""

    lesson: Lesson
    batch: int
    marks: list[Seconds]

    def draw(self, random: np.random.Generator) -> np.ndarray:
        self.marks.append(_now())
        return self.lesson.draw(random)[: None if len(self.marks) > 1 else self.batch]

    def loss(self, network: nn.Module, examples: np.ndarray, device: torch.device) -> Tensor:
        return self.lesson.loss(network, examples, device)

    def validate(self, network: nn.Module, device: torch.device) -> dict[str, float]:
        self.marks.append(_now())
        return {"validation_loss": 0.0}


def _now() -> Seconds:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return np.array([time.perf_counter(), sum(os.times()[:4])])
