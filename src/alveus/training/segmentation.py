"""The lesson of telling tissues apart in single slices, from maps of their fractions."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from alveus.training.classification import VALIDATION_BATCH, Labelled

VALIDATION_SLICES = 24


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Each row gives the picture's channels, and then each tissue's fraction. What is left is background."""

    train: Labelled
    validation: Labelled
    channels: int
    slices: int  # in an epoch, however large the cohort is

    def draw(self, random: np.random.Generator) -> np.ndarray:
        return random.permutation(self.train.slices(self.slices, random))[: self.slices]

    def loss(self, network: nn.Module, examples: np.ndarray, device: torch.device) -> Tensor:
        return self._loss(network, self.train.inputs(examples, device))

    def validate(self, network: nn.Module, device: torch.device) -> dict[str, float]:
        same_each_time = np.random.default_rng(0)
        examples = same_each_time.permutation(self.validation.slices(VALIDATION_SLICES, None))[
            :VALIDATION_SLICES
        ]
        parts = np.array_split(examples, -(-len(examples) // VALIDATION_BATCH))
        losses = [self._loss(network, self.validation.inputs(part, device)).item() for part in parts]
        return {"validation_loss": float(np.mean(losses))}

    def _loss(self, network: nn.Module, inputs: list[Tensor]) -> Tensor:
        stacked = torch.cat(inputs, dim=-1).permute(0, 3, 1, 2)
        picture, tissues = stacked[:, : self.channels], stacked[:, self.channels :]
        background = (1 - tissues.sum(dim=1, keepdim=True)).clamp(min=0)
        return cross_entropy(network(picture).float(), torch.cat([background, tissues], dim=1))
