"""torch's fused optimisers, by their functions. Their classes import its compiler, which takes a second."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from alveus.training.recipe import Recipe

ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}


class Optimiser:
    """It starts from nothing, or from the `state` of an earlier one."""

    def __init__(
        self, parameters: Iterable[Tensor], recipe: Recipe, state: list[list[Tensor]] | None = None
    ) -> None:
        self.parameters, self.recipe = [each for each in parameters if each.requires_grad], recipe
        self.state = [  # for each parameter: its momentum; for Adam also its mean square, and its steps
            [torch.zeros_like(each)]
            + ([] if recipe.optimiser == "sgd" else [torch.zeros_like(each), each.new_zeros(())])
            for each in self.parameters
        ]
        for own, saved in zip(self.state, state or (), strict=False):
            for tensor, values in zip(own, saved, strict=True):
                tensor.copy_(values)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Use up the gradients. A parameter that has none stays as it is."""
        pairs = zip(self.parameters, self.state, strict=True)
        moved = [(each, each.grad, *state) for each, state in pairs if each.grad is not None]
        parameters, gradients, *state = map(list, zip(*moved, strict=True))
        kind, weight_decay = self.recipe.optimiser, self.recipe.weight_decay
        options: dict[str, Any] = {"lr": rate, "weight_decay": weight_decay, "maximize": False, "fused": True}
        if kind == "sgd":
            options |= {"momentum": self.recipe.momentum, "dampening": 0, "nesterov": False}
            sgd(parameters, gradients, state[0], **options)
        else:
            options |= ADAM | {"decoupled_weight_decay": kind == "adamw"}
            adam(parameters, gradients, state[0], state[1], [], state[2], **options)
        for each in parameters:
            each.grad = None
