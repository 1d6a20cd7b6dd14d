"""The nonlinear warp: small smooth steps, composed one after another, that raise the local correlation."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from alveus.anatomy.deformation import jacobian
from alveus.anatomy.template import mni_grid, template
from alveus.anatomy.tissue import TEMPLATE_LEVELS, Levels
from alveus.imaging.boxes import box_holding, corners
from alveus.imaging.fields import gradient, lattice, regrid, sample, smooth, transform_points
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, coarsen, crop, resample, subdivide
from alveus.imaging.volume import Volume


@dataclass(frozen=True)
class Stage:
    spacing_mm: float
    steps: int
    window: float = 1.5  # sigma of the neighbourhood that is correlated, in voxels
    fluid: float = 1.1  # sigma that smooths each step, in voxels
    elastic: float = 0.5  # sigma that smooths the whole field after each step, in voxels
    pace: float = 2.0  # times the Gauss-Newton step
    forget: float = 0.0  # sigma that smooths the field first, in voxels, lest its chance detail decide
    toned: bool = False  # the scan has the template's contrast, so that no gain need be fitted
    box_mm: tuple[tuple[int, int], ...] = ((-99, 99), (-130, 99), (-99, 99))  # the part that it moves

    @property
    def box(self) -> tuple[slice, ...]:
        return box_holding(mni_grid(self.spacing_mm), np.array(self.box_mm), 0)


# The first stage's wide window sees across a ventricle that is many times the template's.
STAGES = (Stage(6, 6, window=4), Stage(6, 9), Stage(3, 8, pace=1.5), Stage(2, 6, fluid=1.3))
# Many cheap, stiff steps around the hippocampi, whose volumes need the warp to settle. Only here is gray
# matter given the template's intensity: their faint edges need that, but the cortex matches better without.
MEDIAL_TEMPORAL = Stage(
    2, 45, forget=4, fluid=1.6, elastic=0.56, pace=1.6, toned=True, box_mm=((-46, 46), (-52, 12), (-42, 16))
)
SETTLED_BLUR_MM = 1.0  # sigma that this stage blurs the template by, and any scan to, counting its voxels
MOMENTUM = 0.5
LONGEST_STEP = 0.6  # voxels
LEAST_JACOBIAN = 0.08
DARKEST = 0.44  # CSF and all beyond the brain look alike, so the cortex is matched, and not the mask's edge
FLAT = 1e-3  # a variance below which a neighbourhood has nothing to match


def find_warp(brain: Volume, levels: Levels, from_mni: np.ndarray, device: torch.device) -> Volume:
    """The warp (see deformation.py) that matches the template with a stripped, bias-corrected brain."""
    stages = [stage for stage in STAGES if stage.spacing_mm > 0.7 * min(brain.spacing.min(), 6)]
    brain = _like_template(coarsen(brain, 1.5), levels, ("csf", "wm"))
    grid = mni_grid(stages[0].spacing_mm)
    field = torch.zeros(3, *grid.shape, device=device)
    for stage in stages:
        field, grid = regrid(field, grid.affine, mni_grid(stage.spacing_mm)), mni_grid(stage.spacing_mm)
        _run(stage, field, brain, from_mni)
    return Volume(_unfolded(field.cpu(), stages[-1].spacing_mm).numpy(), grid.affine)


def near_hippocampi(head: Volume, mask: Volume, levels: Levels, from_mni: np.ndarray) -> Volume:
    """That part of a bias-corrected head that is not denoised, with tissues as bright as the template's.

    Denoising, and trilinear steps between large voxels, move edges by as much as a hippocampus shrinks in
    years. So the head is only interpolated by splines, and blurred.
    """
    part = mni_grid(MEDIAL_TEMPORAL.spacing_mm).cropped(MEDIAL_TEMPORAL.box)
    box = box_holding(Grid.of(head), corners(part.moved(from_mni)), 8)
    missing = np.sqrt(np.maximum(SETTLED_BLUR_MM**2 - head.spacing**2 / 6, 0))  # a scan's own blur
    fine = blur(subdivide(crop(head, box), 1), missing)
    brain = fine.holding(fine.data * resample(crop(mask, box), Grid.of(fine)).data)
    return _like_template(brain, levels, ("csf", "gm", "wm"))


def can_settle(warp: Volume) -> bool:
    """A coarse scan's warp cannot."""
    return bool(warp.spacing[0] == MEDIAL_TEMPORAL.spacing_mm)


def settle_hippocampi(warp: Volume, toned: Volume, from_mni: np.ndarray, device: torch.device) -> Volume:
    """The warp, refined on what `near_hippocampi` gave."""
    field = torch.tensor(warp.data, device=device)
    _run(MEDIAL_TEMPORAL, field, toned, from_mni)
    return warp.holding(_unfolded(field.cpu(), MEDIAL_TEMPORAL.spacing_mm).numpy())


def _like_template(brain: Volume, levels: Levels, tissues: tuple[str, ...]) -> Volume:
    """These tissues as bright as the template's, and all else in between."""
    ours, wanted = (
        [0, *(getattr(each, name) for name in tissues), each.wm + 0.1] for each in (levels, TEMPLATE_LEVELS)
    )
    return brain.holding(np.interp(brain.data, ours, wanted).astype(np.float32))


def _run(stage: Stage, field: Tensor, brain: Volume, from_mni: np.ndarray) -> None:
    """Improve the field in place. The change fades out towards any side of the box that cuts the brain."""
    moving = coarsen(brain, stage.spacing_mm) if stage.spacing_mm > 2 else brain
    to_index = np.linalg.inv(moving.affine) @ from_mni @ mni_grid(stage.spacing_mm).cropped(stage.box).affine
    part = field[:, *stage.box]
    image = field.new_tensor(moving.data).clamp_(min=DARKEST)
    start = (part / stage.spacing_mm).contiguous()
    start = smooth(start, stage.forget) if stage.forget else start
    refined = _refine(start, image, to_index, stage) * stage.spacing_mm
    if part.shape == field.shape:
        field.copy_(refined)
    else:
        part.lerp_(refined, smooth(pad(torch.ones_like(part[0, 2:-2, 2:-2, 2:-2]), (2,) * 6), 1))


def _refine(field: Tensor, moving: Tensor, to_index: np.ndarray, stage: Stage) -> Tensor:
    """Improve displacements that are in voxels. Only voxels near the brain are looked up and composed."""
    fixed, fixed_mean, weight, near, nodes = _target(stage, field.device)
    warped, step = torch.full_like(fixed, DARKEST), torch.zeros_like(field)
    for _ in range(stage.steps):
        places = field.view(3, -1).index_select(1, near).add_(nodes)
        warped.view(-1).index_copy_(0, near, sample(moving, transform_points(to_index, places)))

        # In each neighbourhood, the line that best turns the scan's intensities into the template's.
        mean, gain = smooth(warped, stage.window), warped.new_ones(())
        if not stage.toned:
            square, product = (smooth(each, stage.window) for each in (warped**2, warped * fixed))
            variance = square.addcmul_(mean, mean, value=-1).clamp_(min=0).add_(FLAT)
            gain = product.addcmul_(mean, fixed_mean, value=-1).clamp_(min=0).div_(variance)
        residual = mean.sub_(warped).mul_(gain).add_(fixed).sub_(fixed_mean)

        x, y, z = slopes = gradient(warped)
        pull = gain * weight
        stiffness = smooth((x * x).addcmul_(y, y).addcmul_(z, z).mul_(pull).mul_(gain), stage.fluid)
        force = smooth(slopes.mul_(residual.mul_(pull)), stage.fluid)
        x, y, z = step.mul_(MOMENTUM).addcdiv_(force, stiffness.add_(0.01), value=stage.pace)
        step *= LONGEST_STEP / (x * x).addcmul_(y, y).addcmul_(z, z).sqrt_().clamp_(min=LONGEST_STEP)

        field.view(3, -1).index_copy_(
            1, near, sample(field, step.view(3, -1).index_select(1, near).add_(nodes))
        )
        field = smooth(field.add_(step), stage.elastic)
    return field


@cache
def _target(stage: Stage, device: torch.device) -> tuple[Tensor, ...]:
    """The template, its local mean and precision, and flat and (3, N) indices of voxels near the brain."""
    standard = template(stage.spacing_mm)
    t1 = blur(standard.t1, SETTLED_BLUR_MM) if stage.toned else standard.t1
    fixed = torch.tensor(t1.data[stage.box], device=device).clamp_(min=DARKEST)
    mean = smooth(fixed, stage.window)
    weight = 1 / ((smooth(fixed**2, stage.window) - mean**2).clamp_(min=0) + FLAT)
    reach = smooth(fixed.new_tensor(standard.mask.data[stage.box]), 1.2)
    near = (reach > 0.02).flatten().nonzero()[:, 0]
    return fixed, mean, weight, near, lattice(np.eye(4), fixed.shape, device).view(3, -1)[:, near]


def _unfolded(field: Tensor, spacing_mm: float) -> Tensor:
    """The field, smoothed wherever it squeezes a voxel to almost nothing."""
    rounds = 0
    while len(squeezed := (jacobian(field, spacing_mm) < LEAST_JACOBIAN).nonzero()):
        rounds += 1
        field = _relax(field, squeezed) if rounds < 30 else smooth(field, 1)  # which is sure to end
    return field


def _relax(field: Tensor, voxels: Tensor) -> Tensor:
    """Move the field at and around these voxels (N, 3) towards the mean of its six neighbours."""
    steps = torch.cat([torch.eye(3), -torch.eye(3), torch.zeros(1, 3)]).to(voxels)
    last = voxels.new_tensor(field.shape[1:]) - 1
    around = (voxels[:, None] + steps).flatten(0, 1).clamp(min=0).minimum(last)
    neighbours = (around[:, None] + steps).clamp(min=0).minimum(last)
    x, y, z = around.T
    for _ in range(2):
        field[:, x, y, z] = field[:, neighbours[..., 0], neighbours[..., 1], neighbours[..., 2]].mean(-1)
    return field
