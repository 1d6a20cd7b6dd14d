"""A linear classifier over the voxels of one or more arrays."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class VoxelWeights(nn.Module):
    """One array's share of the logits. A missing value counts as the training mean."""

    weight: Tensor
    mean: Tensor

    def __init__(self, shape: Sequence[int], classes: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(classes, *shape))
        self.register_buffer("mean", torch.zeros(*shape))

    def forward(self, voxels: Tensor) -> Tensor:
        return (voxels - self.mean).nan_to_num().flatten(1) @ self.weight.flatten(1).T


class VoxelLinear(nn.Module):
    bias: Tensor

    def __init__(self, shapes: Sequence[Sequence[int]], classes: int) -> None:
        super().__init__()
        self.parts = nn.ModuleList(VoxelWeights(shape, classes) for shape in shapes)
        self.register_buffer("bias", torch.zeros(classes))

    def forward(self, *inputs: Tensor) -> Tensor:
        return sum((part(voxels) for part, voxels in zip(self.parts, inputs, strict=True)), self.bias)
