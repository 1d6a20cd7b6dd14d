"""Parts of a grid, so that work is spent on the head and not on the air around it."""

import numpy as np

from alveus.imaging.resample import Grid


def corners(grid: Grid) -> np.ndarray:
    """(3, 8): the millimetres of the grid's outermost voxels."""
    indices = np.reshape(np.meshgrid(*[(0, size - 1) for size in grid.shape], 1), (4, -1))
    return (grid.affine @ indices)[:3]


def box_holding(grid: Grid, points: np.ndarray, margin_mm: float) -> tuple[slice, ...]:
    """The part of the grid that holds the points (3, N), in millimetres, with a margin around them."""
    to_index = np.linalg.inv(grid.affine)
    indices = to_index[:3, :3] @ points + to_index[:3, 3:]
    margin = margin_mm / grid.spacing
    ends = np.clip([indices.min(1) - margin, indices.max(1) + margin + 2], 0, grid.shape).astype(int)
    return tuple(slice(start, stop) for start, stop in ends.T)


def box_around(marked: np.ndarray, margin: int) -> tuple[slice, ...]:
    """The box of an array's nonzero voxels, and this many more on each side where there is room."""
    return tuple(slice(max(line.min() - margin, 0), line.max() + 1 + margin) for line in marked.nonzero())
