"""How much of each brightness each part of a picture holds: in a T1 slice, its CSF, gray and white matter."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d


class LocalHistogram(nn.Module):
    def __init__(self, bins: int, cells: int) -> None:
        super().__init__()
        self.bins, self.cells = bins, cells

    def forward(self, pictures: Tensor) -> Tensor:
        """From (batch, 1, side, side) in [0, 1] to (batch, bins x cells x cells)."""
        centres = torch.arange(self.bins, device=pictures.device)[:, None, None]
        shares = (1 - (pictures * (self.bins - 1) - centres).abs()).relu()  # between the two nearest bins
        return avg_pool2d(shares, pictures.shape[-1] // self.cells).flatten(1)

    def extra_repr(self) -> str:
        return f"bins={self.bins}, cells={self.cells}"
