"""Volumes carried along a warp, either way.

A warp is a Volume of displacements (3, X, Y, Z) in MNI millimetres. The template's point x matches the
scan's point from_mni(x + warp(x)).
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from alveus.anatomy.template import mni_grid
from alveus.imaging.fields import lattice, regrid, sample
from alveus.imaging.resample import Grid, coarsen, resample
from alveus.imaging.volume import Volume


def positions(warp: Volume, transform: np.ndarray, grid: Grid) -> Tensor:
    """(3, X, Y, Z): where the warp, and then a (4, 4) transform, take each voxel of a grid in MNI space."""
    shifts = torch.tensordot(torch.tensor(transform[:3, :3]).float(), torch.from_numpy(warp.data), 1)
    return lattice(transform @ grid.affine, grid.shape).add_(regrid(shifts, warp.affine, grid))


def pull(volume: Volume, warp: Volume, from_mni: np.ndarray, grid: Grid) -> Volume:
    """A volume of the scan's, on a grid in MNI space."""
    if grid.spacing.min() > 2 * volume.spacing.min():
        volume = coarsen(volume, 0.75 * grid.spacing.min())
    points = positions(warp, np.linalg.inv(volume.affine) @ from_mni, grid)
    return Volume(sample(torch.from_numpy(volume.data), points, outside="zeros").numpy(), grid.affine)


def push(volume: Volume, unwarp: Volume, from_mni: np.ndarray, grid: Grid, nearest: bool = False) -> Volume:
    """A volume in MNI space, which may have channels first, on a grid in the scan's own millimetres."""
    # The smooth field is looked up at few places and filled in along the grid's axes, which is far quicker.
    coarse = grid.spanned(2.5)
    to_index = np.linalg.inv(volume.affine)
    points = regrid(positions(unwarp, to_index, coarse.moved(np.linalg.inv(from_mni))), coarse.affine, grid)
    values = sample(torch.tensor(volume.data).float(), points, nearest=nearest, outside="zeros").numpy()
    return Volume(values.astype(volume.data.dtype) if nearest else values, grid.affine)


def modulate(shares: Sequence[Volume], warp: Volume, from_mni: np.ndarray) -> list[Volume]:
    """Tissue maps of one grid, warped to CAT12's grid and scaled so that each place keeps its volume."""
    grid = mni_grid(1.5 if shares[0].spacing.min() < 2.5 else 3)
    points = positions(warp, np.linalg.inv(shares[0].affine) @ from_mni, grid)
    warped = sample(torch.from_numpy(np.stack([share.data for share in shares])), points, outside="zeros")
    warped *= growth(warp, from_mni, grid)
    return [resample(Volume(data, grid.affine), mni_grid()) for data in warped.numpy()]


def growth(warp: Volume, from_mni: np.ndarray, grid: Grid) -> Tensor:
    """On a grid of `mni_grid`'s, the scan's volume for each unit of the template's."""
    field = regrid(torch.from_numpy(warp.data), warp.affine, grid)
    return jacobian(field, grid.spacing[0]).clamp_(min=0).mul_(np.linalg.det(from_mni))


def invert(warp: Volume) -> Volume:
    """The displacements that undo a warp, found by steps that are halved wherever they overshoot."""
    grid, spacing = mni_grid(max(warp.spacing[0], 3)), float(warp.spacing[0])
    field = torch.from_numpy(warp.data) / spacing  # in its own voxels, like all that follows
    nodes = lattice(np.linalg.inv(warp.affine) @ grid.affine, grid.shape).view(3, -1)
    inverse = -regrid(field, warp.affine, grid).view(3, -1)
    unsettled = torch.arange(nodes.shape[1])
    pace, last = torch.full(unsettled.shape, 0.7), torch.zeros_like(nodes)
    for _ in range(40):
        guess = inverse.index_select(1, unsettled)
        error = guess + sample(field, nodes.index_select(1, unsettled) + guess)
        pace = torch.where((error * last).sum(0) < 0, pace / 2, pace * 1.3)
        inverse.index_copy_(1, unsettled, guess - pace * error)
        still = (error.square().sum(0) > 0.04**2).nonzero()[:, 0]
        if not len(still):
            break
        unsettled, pace, last = unsettled[still], pace[still], error.index_select(1, still)
    return Volume((inverse * spacing).view(3, *grid.shape).numpy(), grid.affine)


def jacobian(field: Tensor, spacing_mm: float) -> Tensor:
    """How many times larger each voxel is after the displacement."""
    from alveus.imaging.fields_cpu import determinants

    growth = field.new_empty(field.shape[1:])
    determinants(field.contiguous().numpy(), float(spacing_mm), growth.numpy())
    return growth
