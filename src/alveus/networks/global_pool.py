"""torch's average over a whole map, with a gradient whose channels stay last in memory.

torch's own sends it back with the channels first, which slows every layer of the last stage.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


class _GlobalPool(nn.Module):
    output_size: Any

    def forward(self, x: Tensor) -> Tensor:
        axes = 3 if isinstance(self, nn.AdaptiveAvgPool3d) else 2
        if axes == 3 and torch.compiler.is_exporting():  # ONNX has no such layer
            return _cell_means(x, super().forward(x).shape[-3:])
        if x.ndim != 2 + axes or self.output_size not in (1, (1,) * axes):
            return super().forward(x)
        return x.movedim(1, -1).flatten(1, -2).mean(1).view(*x.shape[:2], *(1,) * axes)


def _cell_means(x: Tensor, counts: Sequence[int]) -> Tensor:
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        side = x.shape[axis]
        cells = [(cell * side // count, -(-(cell + 1) * side // count)) for cell in range(count)]
        x = torch.stack([x.narrow(axis, start, end - start).mean(axis) for start, end in cells], axis)
    return x


class AdaptiveAvgPool2d(_GlobalPool, nn.AdaptiveAvgPool2d):
    pass


class AdaptiveAvgPool3d(_GlobalPool, nn.AdaptiveAvgPool3d):
    pass
