"""torch's average over a whole map, with a gradient whose channels stay last in memory.

torch's own sends it back with the channels first, which slows every layer of the last stage.
"""

from typing import Any

from torch import Tensor, nn


class _GlobalPool(nn.Module):
    output_size: Any

    def forward(self, x: Tensor) -> Tensor:
        axes = 3 if isinstance(self, nn.AdaptiveAvgPool3d) else 2
        if x.ndim != 2 + axes or self.output_size not in (1, (1,) * axes):
            return super().forward(x)
        return x.movedim(1, -1).flatten(1, -2).mean(1).view(*x.shape[:2], *(1,) * axes)


class AdaptiveAvgPool2d(_GlobalPool, nn.AdaptiveAvgPool2d):
    pass


class AdaptiveAvgPool3d(_GlobalPool, nn.AdaptiveAvgPool3d):
    pass
