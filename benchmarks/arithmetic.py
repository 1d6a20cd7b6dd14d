"""Each network's share of the CPU's peak arithmetic rate in a training step, on every core."""

import math
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from commands import METHOD_INPUTS, write_cohorts
from measuring import Row, emptied
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.methods.registry import find_method
from alveus.runtime.compute import Compute
from alveus.runtime.memory import reusing_memory
from alveus.training.loop import Lesson, Sitting
from alveus.training.optimiser import Optimiser
from alveus.training.recipe import Recipe
from alveus.training.small_maps import mixed_precision
from alveus.workflows.options import TrainOptions
from alveus.workflows.study import open_study, prepare_study

MATRIX_SIDE = 2048
TRIES = 3  # the fastest counts


def arithmetic(options: Namespace, work: Path) -> Iterator[Row]:
    """A row for each network that a method trains with its default recipe."""
    compute = Compute(jobs=1, device="cpu", cache=work / "cache")
    torch.set_num_threads(Compute().processes)
    kind, title = (torch.bfloat16, "bf16") if compute.uses_bf16() else (torch.float32, "fp32")
    matrix, product = torch.rand(2, MATRIX_SIDE, MATRIX_SIDE, dtype=kind)
    flops, seconds = 2 * MATRIX_SIDE**3, _fastest(lambda: torch.mm(matrix, matrix, out=product), 10)
    peak = flops / seconds

    def row(name: str, batch: str, flops: float, seconds: float) -> Row:
        return {
            "Network": name,
            "Batch": batch,
            "GFLOP a step": f"{flops / 1e9:.1f}",
            "Seconds a step": f"{seconds:.3f}",
            "GFLOP/s": f"{flops / seconds / 1e9:.0f}",
            "Share of the peak": f"{flops / seconds / peak:.0%}",
        }

    yield row(f"Peak: a product of {MATRIX_SIDE} x {MATRIX_SIDE} {title} matrices", "", flops, seconds)
    cohort = read_cohort(write_cohorts(METHOD_INPUTS, work)[0], ReadOptions())
    study = prepare_study(open_study(cohort, TrainOptions(), compute), [], independent=False)
    train, validation = (study.scans.where(part) for part in np.split(np.arange(len(study.scans)), [-4]))
    for name in options.methods:
        steps: list[Any] = []
        with patch("alveus.training.loop.rehearse", _step):  # a rehearsal meets each network, and trains none
            sitting = Sitting(name, (0,), emptied(work / name), compute, rehearsal=steps)
            find_method(name).fit(study.task, train, validation, sitting)
        for number, (batch, flops, seconds) in enumerate(steps, 1):
            part = f", network {number} of {len(steps)}" if len(steps) > 1 else ""
            yield row(f"`{name}`{part}", str(batch), flops, seconds)


@reusing_memory()
def _step(network: nn.Module, lesson: Lesson, recipe: Recipe, compute: Compute) -> tuple[int, int, float]:
    """Its examples, operations and seconds. The time includes loading, augmentation and the optimiser."""
    examples = lesson.draw(np.random.default_rng(0))[: recipe.batch]
    optimiser, inputs = Optimiser(network.train().parameters(), recipe), []
    cpu = torch.device("cpu")

    def step() -> None:
        with mixed_precision(network, cpu, compute.uses_bf16()):
            lesson.loss(network, examples, cpu).backward()
        optimiser.step(recipe.learning_rate)

    with network.register_forward_pre_hook(lambda _, given: inputs.extend(given)):
        step()
    found = len(examples), _operations(network, inputs), _fastest(step, TRIES)
    network.eval()
    return found


def _operations(network: nn.Module, inputs: list[Tensor]) -> int:
    """Those of the convolutions and matrix products as plainly defined, forward and backward.

    They are counted on the meta device, where our own CPU kernels, which torch cannot count, stand aside.
    """
    rules = {torch.ops.aten.convolution_backward: _convolution_backward}
    with FlopCounterMode(display=False, custom_mapping=rules) as counter:
        deepcopy(network).to("meta").eval()(*(each.to("meta") for each in inputs)).sum().backward()
    return counter.get_total_flops()


def _convolution_backward(
    output: torch.Size, given: torch.Size, weight: torch.Size, *rest: Any, **_: Any
) -> int:
    """Each gradient costs what the forward pass does. torch's own rule overcounts grouped convolutions."""
    *_settings, transposed, _padding, _groups, wanted = rest
    places = math.prod((given if transposed else output)[2:])
    return 2 * given[0] * places * math.prod(weight) * sum(wanted[:2])


def _fastest(work: Callable[[], object], tries: int) -> float:
    times = []
    for _ in range(tries):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
