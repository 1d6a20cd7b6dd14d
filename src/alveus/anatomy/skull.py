"""Intracranial volume. A brain mask shrinks with the brain, so the skull is sought outward from its edge."""

import numpy as np
import torch
from torch import Tensor

from alveus.anatomy.tissue import Levels
from alveus.imaging.boxes import box_holding
from alveus.imaging.fields import gradient, sample, smooth, transform_points
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, coarsen, crop, subdivide
from alveus.imaging.volume import Volume

STEP_MM = 0.5
DEPTHS_MM = (-3.0, 11.0)  # from the mask's edge, between which the bone is sought
FLUID = 0.44  # CSF's usual intensity over gray matter's. A scan's own moves with its ventricles' size.
LEEWAY = 0.12  # by which a scan's own may differ from that; beyond, its sequence is another kind
TOLL = 0.15  # on a trough, for each mm of brighter tissue before it, lest the air pass for bone
DARK = 0.7  # of CSF's intensity, under which a trough with its toll is bone
FOOT = 0.2  # of the way from the trough's intensity to CSF's: a level that the brain hardly affects
SET_BACK_MM = 0.5  # from there to the bone's surface
GLOW = 0.18  # voxels by which bright cortex next to the bone seems to push it outward
NEXT_TO_MM = 2.5
LEAST_FOUND = 0.1  # of the rays
CELL = 3  # voxels of 2 mm, within which rays are neighbours


def beyond_mask_ml(head: Volume, mask: Volume, levels: Levels) -> float | None:
    """The volume from the mask's edge to the bone, if a bias-corrected T1 shows it as darker than CSF."""
    own = levels.csf / levels.gm
    fluid = min(max(FLUID, own - LEEWAY), own + LEEWAY)
    edge, starts, outward, areas = _rays(mask)
    fine = subdivide(crop(head, box_holding(Grid.of(head), starts.numpy(), DEPTHS_MM[1])), 1)

    def along_rays(depths: Tensor) -> Tensor:
        points = transform_points(np.linalg.inv(fine.affine), starts[..., None] + outward[..., None] * depths)
        return sample(torch.from_numpy(fine.data), points) / levels.gm

    gaps, found = _bone(along_rays(torch.arange(*DEPTHS_MM, STEP_MM)), fluid)
    if found.float().mean() < LEAST_FOUND:
        return None
    cortex = (along_rays(gaps[:, None] - NEXT_TO_MM)[:, 0] - fluid) / (1 - fluid)
    gaps -= SET_BACK_MM + GLOW * float(head.spacing.mean()) * cortex.clamp(0, 1)
    return max(float(areas @ _filled(gaps, found, edge // CELL)) / 1000, 0)


def _rays(mask: Volume) -> tuple[Tensor, ...]:
    """Over the mask's edge: voxels, points in mm and outward directions, each (3, N); and areas in mm2."""
    soft = blur(coarsen(mask, 2), 2.5)
    share = torch.from_numpy(soft.data)
    edge = ((share - 0.5).abs() < 0.15).nonzero()[::3].T
    to_mm = share.new_tensor(np.linalg.inv(soft.affine[:3, :3]).T)
    inward = to_mm @ gradient(share)[:, *edge]
    slope = inward.norm(dim=0).clamp(min=0.03)
    outward = -inward / slope
    starts = transform_points(soft.affine, edge.float()) + outward * (share[*edge] - 0.5) / slope
    return edge, starts, outward, slope * (3 * soft.voxel_ml * 1000 / 0.3)


def _bone(profiles: Tensor, fluid: float) -> tuple[Tensor, Tensor]:
    """Each ray's depth at the foot of its darkest trough, and whether that is dark enough for bone."""
    brighter = (profiles - profiles.cummin(1).values.clamp(min=fluid)).clamp(min=0)
    cost, trough = (profiles + TOLL * STEP_MM * brighter.cumsum(1)).min(1, keepdim=True)
    darkest = profiles.gather(1, trough)
    above = profiles - (darkest + FOOT * (fluid - darkest).clamp(min=0))
    first = (above <= 0).float().argmax(1, keepdim=True)
    before, after = above.gather(1, (first - 1).clamp(min=0)), above.gather(1, first)
    steps = first + after / (before - after + 1e-6) * (first > 0)
    return DEPTHS_MM[0] + STEP_MM * steps[:, 0], cost[:, 0] < DARK * fluid


def _filled(gaps: Tensor, found: Tensor, cells: Tensor) -> Tensor:
    """Where the bone is thin, or the brainstem and the nerves leave, a ray takes its neighbours' gap."""
    sums = torch.zeros(*(cells.amax(1) + 1), 2)
    sums.index_put_(tuple(cells), torch.stack([gaps * found, found], 1), accumulate=True)
    total, count = smooth(sums.movedim(-1, 0).contiguous(), 0.7)[:, *cells]
    return gaps.where(found, (total + 0.01 * gaps[found].mean()) / (count + 0.01))
