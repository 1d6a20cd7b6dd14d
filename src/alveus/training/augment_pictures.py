"""Random flips and affine changes of 2D slices, in one resampling for a whole batch."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True, kw_only=True)
class PictureAugmentation:
    """Each amount is drawn evenly between minus and plus its limit."""

    rotation: NonNegativeFloat = 5.0  # degrees
    zoom: Share = 0.05
    shift: Share = 0.025  # of the picture's side
    shear: Share = 0.05
    flip: bool = True  # left for right, half of the time

    def __call__(self, stacks: list[Tensor]) -> list[Tensor]:
        """Stacks of (batch, rows, columns, slices). An example's slices and inputs all move together."""
        matrices = self.draw(len(stacks[0]))
        return [moved(stack, matrices) for stack in stacks]

    def draw(self, count: int) -> Tensor:
        """(count, 2, 3): from a place in the result to its place in the picture, both in [-1, 1]."""
        turn, zoom, shear, across, down, side = 2 * torch.rand(6, count) - 1
        angle, scale, slant = (turn * self.rotation).deg2rad(), 1 + zoom * self.zoom, shear * self.shear
        cos, sin = scale * angle.cos(), scale * angle.sin()
        mirror = torch.where(side < 0, -1.0, 1.0) if self.flip else 1.0
        first = [mirror * cos, slant * cos - sin, 2 * self.shift * across]
        second = [mirror * sin, slant * sin + cos, 2 * self.shift * down]
        return torch.stack([*first, *second], dim=1).view(count, 2, 3)


def moved(stack: Tensor, matrices: Tensor) -> Tensor:
    images = stack.movedim(-1, 1)
    grid = affine_grid(matrices.to(images), list(images.shape), align_corners=False)
    return grid_sample(images, grid, align_corners=False).movedim(1, -1)
