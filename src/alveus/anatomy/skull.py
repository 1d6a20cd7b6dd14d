"""Intracranial volume. A brain mask shrinks with the brain, so the skull is sought outward from its edge."""

import numpy as np
import torch
from torch import Tensor

from alveus.anatomy.tissue import Levels
from alveus.imaging.fields import gradient, sample, transform_points
from alveus.imaging.filters import blur
from alveus.imaging.resample import coarsen
from alveus.imaging.volume import Volume

STEP_MM = 0.5
DEPTHS_MM = (-2.0, 9.0)  # from the mask's edge, between which the bone is sought
BONE = 0.3  # it begins where the darkness is this far from the darkest towards CSF
GLOW = 0.45  # voxels by which bright cortex next to the bone seems to push it outward
NEXT_TO_MM = 3.0


def beyond_mask_ml(head: Volume, mask: Volume, levels: Levels) -> float:
    """The volume between the mask's edge and the bone, which on a bias-corrected T1 is darker than CSF."""
    soft = blur(coarsen(mask, 2), 2.5)
    share = torch.from_numpy(soft.data)
    edge = ((share - 0.5).abs() < 0.15).nonzero()[::3].T
    to_mm = share.new_tensor(np.linalg.inv(soft.affine[:3, :3]).T)
    inward = to_mm @ gradient(share)[:, *edge]
    slope = inward.norm(dim=0).clamp(min=0.03)
    outward = -inward / slope
    starts = transform_points(soft.affine, edge.float()) + outward * (share[*edge] - 0.5) / slope
    areas = slope * (3 * soft.voxel_ml * 1000 / 0.3)  # mm2 of the edge that each point stands for

    def along_rays(depths: Tensor) -> Tensor:
        points = transform_points(np.linalg.inv(head.affine), starts[..., None] + outward[..., None] * depths)
        return sample(torch.from_numpy(head.data), points)

    depths, csf = torch.arange(*DEPTHS_MM, STEP_MM), levels.csf
    profiles = along_rays(depths)
    darkest = profiles.amin(1, keepdim=True)
    above = profiles - (darkest + BONE * (csf - darkest))
    first = (above <= 0).float().argmax(1, keepdim=True)
    before, after = above.gather(1, (first - 1).clamp(min=0)), above.gather(1, first)
    gaps = (depths[first] + STEP_MM * after / (before - after + 1e-6) * (first > 0))[:, 0]
    cortex = (along_rays(gaps[:, None] - NEXT_TO_MM)[:, 0] - csf) / (levels.gm - csf)
    gaps -= GLOW * float(head.spacing.mean()) * cortex.clamp(0, 1)
    found = darkest[:, 0] < 0.8 * csf  # not so where the brainstem and the nerves leave
    if not found.any():
        return 0.0
    return max(float(areas.sum() * gaps[found].mean()) / 1000, 0)
