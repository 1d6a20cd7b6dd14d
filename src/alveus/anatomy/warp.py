"""The nonlinear warp: small smooth steps, composed one after another, that raise the local correlation.

A warp is a Volume of displacements (3, X, Y, Z) in MNI millimetres. The template's point x matches the
scan's point from_mni(x + warp(x)).
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from alveus.anatomy.deformation import jacobian
from alveus.anatomy.template import mni_grid, template
from alveus.imaging.fields import gradient, lattice, regrid, sample, separable, smooth, transform_points
from alveus.imaging.filters import gaussian_matrix
from alveus.imaging.resample import coarsen, linear_matrix
from alveus.imaging.volume import Volume


@dataclass(frozen=True)
class Level:
    image_mm: float
    field_mm: float
    steps: int
    window: float = 1.5
    fluid: float = 1.1
    elastic: float = 0.5
    cap: float = 0.6
    plain: float = 0.0
    floor: float = 1e-3
    damp: float = 0.01
    momentum: float = 0.5
    gain: float = 1.0


LEVELS = (Level(6, 6, 15, plain=0.5), Level(3, 3, 10), Level(1.5, 3, 3))


def find_warp(brain: Volume, from_mni: np.ndarray, device: torch.device, levels=LEVELS) -> Volume:
    levels = [level for level in levels if level.image_mm > 0.6 * brain.spacing.min()] or levels[:1]
    grid = mni_grid(levels[0].field_mm)
    field = torch.zeros(3, *grid.shape, device=device)
    for level in levels:
        field, grid = regrid(field, grid.affine, mni_grid(level.field_mm)), mni_grid(level.field_mm)
        field = _refine(
            field, coarsen(brain, level.image_mm) if level.image_mm > 2 else brain, from_mni, level
        )
    return Volume(_unfolded(field, grid.spacing[0]).cpu().numpy(), grid.affine)


def _unfolded(field: Tensor, spacing_mm: float) -> Tensor:
    """The field, smoothed wherever it squeezes a voxel to almost nothing."""
    while (squeezed := jacobian(field, spacing_mm) < 0.05).any():
        field = field.lerp(smooth(field, 1), (20 * smooth(squeezed.float(), 1)).clamp(max=1))
    return field


def _refine(field: Tensor, brain: Volume, from_mni: np.ndarray, level: Level) -> Tensor:
    grid, fine = mni_grid(level.field_mm), mni_grid(level.image_mm)
    fixed = field.new_tensor(template(level.image_mm).t1.data)
    moving = field.new_tensor(brain.data)
    to_index = np.linalg.inv(brain.affine) @ from_mni @ grid.affine
    nodes = lattice(np.eye(4), grid.shape, field.device)
    ratio = level.field_mm / level.image_mm

    def pooling(sigma):
        return [
            linear_matrix(np.arange(n) * ratio, m) @ gaussian_matrix(m, sigma / level.image_mm)
            for n, m in zip(grid.shape, fine.shape)
        ]

    def spread(x):
        return regrid(x, grid.affine, fine)

    window, fluid = pooling(level.window * level.image_mm), pooling(level.fluid * level.image_mm)
    fixed_mean, fixed_square = separable(torch.stack([fixed, fixed * fixed]), window)
    fixed_variance = (fixed_square - fixed_mean**2).clamp(min=0) + level.floor
    fixed_slopes = gradient(fixed)
    places = nodes + field / level.field_mm
    last = 0
    for _ in range(level.steps):
        warped = sample(moving, spread(transform_points(to_index, places)))
        mean, square, product = separable(torch.stack([warped, warped * warped, warped * fixed]), window)
        variance = (square - mean**2).clamp(min=0) + level.floor
        if level.plain < 0:
            gain = (fixed_variance / variance).sqrt()
        else:
            gain = (product - mean * fixed_mean).clamp(min=0) / variance
        offset = fixed_mean - gain * mean
        if level.plain > 0:
            gain, offset = gain + level.plain * (1 - gain), offset * (1 - level.plain)
        gain, offset, weight = spread(torch.stack([gain, offset, 1 / fixed_variance]))
        residual = fixed - gain * warped - offset
        slopes = gradient(warped) * gain
        weighted = slopes * weight
        force = separable(weighted * residual, fluid)
        stiffness = separable((weighted * slopes).sum(0), fluid)
        step = force * (level.gain / ratio) / (stiffness + level.damp) + level.momentum * last
        step *= level.cap / step.square().sum(0).sqrt().clamp(min=level.cap)
        last = step
        places = nodes + smooth(step + sample(places - nodes, nodes + step), level.elastic)
    return (places - nodes) * level.field_mm
