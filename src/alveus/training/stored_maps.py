"""The maps that a network's fixed part gives for each slice, kept on disk while the rest of it learns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from alveus.training.classification import Labelled


@dataclass(eq=False)
class StoredMaps:
    """A file for each row, laid out so that a single slice is read from it in one piece, channels last."""

    folder: Path
    shapes: list[tuple[int, ...]] = field(default_factory=list)  # of each map: rows, columns, channels

    def write(self, row: int, maps: Sequence[Tensor]) -> None:
        """Each map is (slices, channels, rows, columns)."""
        maps = [each.permute(0, 2, 3, 1) for each in maps]
        self.shapes = [tuple(each.shape[1:]) for each in maps]
        values = torch.cat([each.flatten(1) for each in maps], dim=1).cpu()
        self.folder.mkdir(parents=True, exist_ok=True)
        values.numpy().tofile(self.folder / str(row))

    def read(self, row: int) -> tuple[np.ndarray, ...]:
        """Each map as (rows, columns, channels, slices), which is how a lesson takes a stack."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        values = np.asarray(np.memmap(self.folder / str(row), np.float32, "c")).reshape(-1, ends[-1]).T
        parts = np.split(values, ends[:-1])
        return tuple(part.reshape(*shape, -1) for part, shape in zip(parts, self.shapes, strict=True))

    def tensors(self, row: int) -> list[Tensor]:
        """The maps as they were written."""
        return [_maps(each) for each in self.read(row)]


class FromStored(nn.Module):
    """Feeds a network that takes a list of maps with a batch of single stored slices."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *stored: Tensor) -> Tensor:
        return self.network([each[..., 0].permute(0, 3, 1, 2) for each in stored])

    @torch.no_grad()
    def row_logits(self, stored: Labelled, device: torch.device) -> np.ndarray:
        """(rows, classes): the mean over each row's slices."""
        self.to(device).eval()
        stacks = (stored.read(row) for row in range(len(stored.rows)))
        logits = [self.network([_maps(each).to(device) for each in stack]).mean(dim=0) for stack in stacks]
        return torch.stack(logits).cpu().double().numpy()


def _maps(stack: np.ndarray) -> Tensor:
    return torch.from_numpy(stack).permute(3, 2, 0, 1)
