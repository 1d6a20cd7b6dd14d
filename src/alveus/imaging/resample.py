"""A volume on another grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alveus.imaging.filters import along_axes, blur, gaussian_matrix
from alveus.imaging.volume import Volume

FWHM_PER_SIGMA = 2.355


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]  # (X, Y, Z)
    affine: np.ndarray  # (4, 4), from voxel indices to RAS millimetres

    @classmethod
    def of(cls, volume: Volume) -> "Grid":
        return cls(tuple(volume.data.shape), volume.affine)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def moved(self, transform: np.ndarray) -> "Grid":
        """The same voxels, with their positions sent through a (4, 4) transform."""
        return Grid(self.shape, transform @ self.affine)

    def coarsened(self, spacing_mm: float) -> "Grid":
        """The same field of view, with voxels of about this size along each axis that had smaller ones."""
        shape = np.clip(np.round(self.spacing * self.shape / spacing_mm), 2, self.shape).astype(int)
        return self.cut_into(shape)

    def cut_into(self, shape: np.ndarray) -> "Grid":
        """The same field of view, with this many voxels along each axis."""
        stride = np.array(self.shape) / shape
        scaling = np.diag([*stride, 1.0])
        scaling[:3, 3] = (stride - 1) / 2
        return Grid(tuple(shape.tolist()), self.affine @ scaling)

    def spanned(self, spacing_mm: float) -> "Grid":
        """Few voxels, about this far apart, from the first voxel to the last: a smooth field's nodes."""
        steps = np.array(self.shape) - 1
        fewer = np.maximum(np.minimum(np.ceil(steps * self.spacing / spacing_mm), steps), 1)
        return Grid(
            tuple(int(count) + 1 for count in fewer),
            self.affine @ np.diag([*np.maximum(steps / fewer, 1), 1]),
        )

    def cropped(self, box: Sequence[slice]) -> "Grid":
        shift = np.eye(4)
        shift[:3, 3] = [part.start for part in box]
        return Grid(tuple(int(part.stop - part.start) for part in box), self.affine @ shift)


def coarsen(volume: Volume, spacing_mm: float) -> Volume:
    grid = Grid.of(volume).coarsened(spacing_mm)
    return volume if grid.shape == volume.data.shape else resample(volume, grid)


def subdivide(volume: Volume, spacing_mm: float) -> Volume:
    """Each voxel cut into the whole number of parts that are nearest to this size, by cubic splines."""
    parts = np.maximum(np.round(volume.spacing / spacing_mm), 1).astype(int)
    if parts.max() == 1:
        return volume.holding(np.asarray(volume.data, np.float32))
    grid = Grid.of(volume).cut_into(parts * volume.data.shape)
    matrices = [
        _spline_matrix((np.arange(size * count) + 0.5) / count - 0.5, size)
        for size, count in zip(volume.data.shape, parts, strict=True)
    ]
    return Volume(along_axes(np.asarray(volume.data, np.float32), matrices), grid.affine)


def crop(volume: Volume, box: Sequence[slice]) -> Volume:
    return Volume(np.ascontiguousarray(volume.data[tuple(box)]), Grid.of(volume).cropped(box).affine)


def resample(
    volume: Volume, grid: Grid, *, nearest: bool = False, transform: np.ndarray | None = None
) -> Volume:
    """The volume's values at the grid's voxels, and zero outside its field of view.

    Trilinear float32, smoothed first where the grid is coarser; `nearest` keeps labels and their type.
    `transform` (4, 4) takes a position on the grid to the matching position in the volume, in millimetres.
    """
    in_volume = grid if transform is None else grid.moved(transform)
    to_index = np.linalg.inv(volume.affine) @ in_volume.affine
    if np.allclose(to_index, np.round(to_index), atol=1e-4) and np.abs(to_index[:3, :3]).sum() < 3.01:
        to_index = np.round(to_index)  # the same voxels, reordered or cropped: none need be interpolated
        data = _parallel(volume.data, to_index, grid.shape, None)
        return Volume(data if nearest else data.astype(np.float32, copy=False), grid.affine, volume.warnings)
    stride = np.linalg.norm(to_index[:3, :3], axis=1)  # the grid's step along each of the volume's axes
    sigmas = np.sqrt(np.maximum(stride**2 - 1, 0)) / FWHM_PER_SIGMA
    if np.count_nonzero(np.abs(to_index[:3, :3]) > 1e-6) == 3:
        data = _parallel(volume.data, to_index, grid.shape, None if nearest else sigmas)
    elif nearest or sigmas.max() < 0.25:
        data = _oblique(volume.data, to_index, grid.shape, nearest)
    else:
        data = _oblique(blur(volume, sigmas * volume.spacing).data, to_index, grid.shape, nearest)
    return Volume(data, grid.affine, volume.warnings)


def linear_matrix(positions: np.ndarray, size: int) -> np.ndarray:
    """(positions, size) weights that interpolate a line of voxels, whose end values go on beyond it."""
    distance = np.abs(np.clip(positions, 0, size - 1)[:, None] - np.arange(size))
    return np.maximum(1 - distance, 0).astype(np.float32)


def cubic_spline(distance: Any) -> Any:
    """The cubic B-spline, at an array's or a tensor's distances from its middle."""
    return ((2 - abs(distance)).clip(0) ** 3 - 4 * (1 - abs(distance)).clip(0) ** 3) / 6


def _spline_matrix(positions: np.ndarray, size: int) -> np.ndarray:
    """(positions, size) weights of the spline that goes through a line of voxels."""
    at_nodes, between = (
        cubic_spline(places[:, None] - np.arange(size)) for places in (np.arange(size), positions)
    )
    at_nodes, between = (each / each.sum(1, keepdims=True) for each in (at_nodes, between))  # for the ends
    return np.asarray(between @ np.linalg.inv(at_nodes)).round(6).astype(np.float32)  # no slow denormals


def _parallel(
    data: np.ndarray, to_index: np.ndarray, shape: tuple[int, ...], sigmas: np.ndarray | None
) -> np.ndarray:
    """Where the two grids' axes are parallel, each axis is resampled alone."""
    if data.flags.f_contiguous and not data.flags.c_contiguous:  # as NIfTI stores it; spares a slow copy
        return _parallel(data.T, to_index[[2, 1, 0, 3]], shape, None if sigmas is None else sigmas[::-1])
    targets = np.abs(to_index[:3, :3]).argmax(1)
    lines = [to_index[axis, to] * np.arange(shape[to]) + to_index[axis, 3] for axis, to in enumerate(targets)]
    inside = [_inside(line, size) for line, size in zip(lines, data.shape, strict=True)]
    if sigmas is None:
        for axis, line in enumerate(lines):
            data = data.take(np.floor(line + 0.5).astype(int), axis, mode="clip")
            data[(slice(None),) * axis + (~inside[axis],)] = 0
    else:
        matrices = [
            (linear_matrix(line, size) * seen[:, None]) @ gaussian_matrix(size, sigma)
            for line, seen, size, sigma in zip(lines, inside, data.shape, sigmas, strict=True)
        ]
        is_small = data.dtype.itemsize == 1  # which the products widen a band at a time, and that is quicker
        data = along_axes(data if is_small else np.asarray(data, np.float32), matrices)
    return np.ascontiguousarray(data.transpose(np.argsort(targets)))


def _oblique(data: np.ndarray, to_index: np.ndarray, shape: tuple[int, ...], nearest: bool) -> np.ndarray:
    import torch

    from alveus.imaging.fields import lattice, sample

    points = lattice(to_index, shape)
    values = sample(torch.from_numpy(np.array(data, np.float32)), points, nearest=nearest)
    for line, size in zip(points, data.shape, strict=True):
        values *= _inside(line, size)
    return values.numpy().astype(data.dtype if nearest else np.float32, copy=False)


def _inside(positions: Any, size: int) -> Any:
    return (positions >= -0.5) & (positions <= size - 0.5)
