"""A 2D network applied to every slice of a stack."""

from typing import Any

import torch
from torch import Tensor, nn

PIXELS_AT_ONCE = 200_000  # on a CPU, larger batches fall out of its cache and are slower for each picture


def pictures(stack: Tensor) -> Tensor:
    """From (batch, rows, columns, slices) to (batch x slices, 1, rows, columns)."""
    return stack.permute(0, 3, 1, 2).flatten(0, 1).unsqueeze(1)


class Slicewise(nn.Module):
    """The mean over slices of `network`, which takes a batch of gray pictures from each stack."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *stacks: Tensor) -> Tensor:
        return self.each_slice(*stacks).mean(dim=1)

    def cam_layers(self) -> Any:
        """The maps that Grad-CAM reads are the network's own."""
        return self.network.cam_layers()  # type: ignore[operator]

    def each_slice(self, *stacks: Tensor) -> Tensor:
        """(batch, slices, outputs). With gradients on, `network` is called once, so hooks see every slice."""
        _, rows, columns, slices = stacks[0].shape
        inputs = [pictures(stack) for stack in stacks]
        if self.training or torch.is_grad_enabled() or torch.compiler.is_compiling() or not inputs[0].is_cpu:
            outputs = self.network(*inputs)
        else:
            count = min(max(round(len(inputs[0]) * rows * columns / PIXELS_AT_ONCE), 1), len(inputs[0]))
            parts = zip(*(batch.tensor_split(count) for batch in inputs), strict=True)
            outputs = torch.cat([self.network(*part) for part in parts])
        return outputs.unflatten(0, (-1, slices))
