"""The kernel's gradient in a 3D depthwise convolution, for which torch has no fast way on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from alveus.networks.kernels import kernel, on_threads

PER_PRODUCT = 5e-11  # rough seconds


def kernel_gradient(x: Tensor, gradient: Tensor, size: int, stride: int, dilation: int) -> Tensor:
    """(channels, 1, size, size, size), from the input and the output's gradient. It is padded evenly."""
    sums = torch.zeros(len(x), size, size, size, x.shape[1])
    arrays = [each.detach().movedim(1, -1).contiguous().numpy() for each in (x, gradient)]
    seconds = PER_PRODUCT * gradient.numel() * size**3
    on_threads(_correlate, len(x), *arrays, stride, dilation, sums.numpy(), seconds=seconds)
    return sums.sum(0).movedim(-1, 0)[:, None]


@kernel
def _correlate(examples: Any, x: Any, gradient: Any, stride: int, dilation: int, sums: Any) -> None:
    size, (_, depth, rows, columns, channels) = sums.shape[1], x.shape
    for example in examples:
        for i, j, a, b in np.ndindex(gradient.shape[1], gradient.shape[2], size, size):
            plane, row = i * stride + (a - size // 2) * dilation, j * stride + (b - size // 2) * dilation
            if not (0 <= plane < depth and 0 <= row < rows):
                continue
            inputs, outputs, totals = x[example, plane, row], gradient[example, i, j], sums[example, a, b]
            for c in range(size):
                for k in range(len(outputs)):
                    column = k * stride + (c - size // 2) * dilation
                    if 0 <= column < columns:
                        for channel in range(channels):
                            totals[c, channel] += inputs[column, channel] * outputs[k, channel]
