"""Naive Bayes and a random forest as modules: tables of numbers that are saved and exported like any weights.

Both take a batch of each of their arrays, and read all of the values as one list.
"""

import torch
from torch import Tensor, nn


def flattened(inputs: tuple[Tensor, ...]) -> Tensor:
    return torch.cat([voxels.flatten(1) for voxels in inputs], dim=1)


class GaussianBayes(nn.Module):
    """Each class's log likelihood, with every value an independent Gaussian. A precision of 0 ignores one."""

    mean: Tensor
    precision: Tensor
    bias: Tensor

    def __init__(self, values: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(classes, values))
        self.register_buffer("precision", torch.zeros(classes, values))
        self.register_buffer("bias", torch.zeros(classes))

    def forward(self, *inputs: Tensor) -> Tensor:
        deviations = flattened(inputs)[:, None] - self.mean
        return self.bias - 0.5 * (self.precision * deviations.square()).sum(dim=2)


class Forest(nn.Module):
    """The log of the trees' mean vote. In each, node n leads to 2n + 1, or above its threshold to 2n + 2."""

    feature: Tensor
    threshold: Tensor
    votes: Tensor

    def __init__(self, trees: int, depth: int, classes: int) -> None:
        super().__init__()
        self.depth = depth
        self.register_buffer("feature", torch.zeros(trees, 2**depth - 1, dtype=torch.long))
        self.register_buffer("threshold", torch.zeros(trees, 2**depth - 1))
        self.register_buffer("votes", torch.ones(trees, 2**depth, classes) / classes)

    def forward(self, *inputs: Tensor) -> Tensor:
        values, (trees, forks) = flattened(inputs), self.feature.shape
        tree = torch.arange(trees, device=values.device)
        node = torch.zeros_like(tree).expand(values.shape[0], -1)
        for _ in range(self.depth):
            node = 2 * node + 1 + (values.gather(1, self.feature[tree, node]) > self.threshold[tree, node])
        return (self.votes[tree, node - forks].mean(dim=1) + 1 / trees).log()  # no class is ever ruled out
