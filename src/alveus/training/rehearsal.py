"""How long a training would take, from a few of its steps."""

import time
from typing import TYPE_CHECKING

import numpy as np
from torch import nn

from alveus.runtime.compute import Compute
from alveus.runtime.memory import reusing_memory
from alveus.training.recipe import Recipe
from alveus.training.small_maps import mixed_precision

if TYPE_CHECKING:
    from alveus.training.loop import Lesson

MOST_EXAMPLES = 4  # in a rehearsed step
OVERHEAD = 1.2  # for validation, the optimiser and checkpoints


@reusing_memory()
def rehearse(network: nn.Module, lesson: "Lesson", recipe: Recipe, compute: Compute) -> float:
    """Seconds for all of the recipe's epochs. The network's weights stay as they are."""
    device, examples = compute.torch_device(), lesson.draw(np.random.default_rng(0))
    some = examples[: np.clip(recipe.batch, 2, MOST_EXAMPLES)]
    network.to(device).train()
    for _ in range(2):  # the first pass pays for setting up
        start = time.perf_counter()
        with mixed_precision(network, device, compute.uses_bf16()):
            loss = lesson.loss(network, some, device)
            loss.backward()
        loss.item()  # waits for a GPU
        seconds = time.perf_counter() - start
    network.cpu().eval().zero_grad()
    return OVERHEAD * seconds * len(examples) / len(some) * recipe.epochs
