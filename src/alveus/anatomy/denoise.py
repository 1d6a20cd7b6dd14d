"""Non-local means (Buades et al., 2005; for MRI, Coupé et al., 2008), one neighbour at a time."""

import itertools

import torch
from torch import Tensor
from torch.nn.functional import pad

from alveus.imaging.fields import sample

# Half of a voxel's 18 nearest neighbours: each pair of voxels is weighed once, for both.
OFFSETS = [step for step in itertools.product((-1, 0, 1), repeat=3) if step > (0, 0, 0) and 0 in step]
SLAB = 12  # slices at a time on a CPU, so that the work stays in its cache


def noise_level(image: Tensor, points: Tensor) -> float:
    """The noise's standard deviation, from how voxels (3, N) in even tissue differ from their neighbours."""
    around = points[:, None] + torch.cat([torch.eye(3), -torch.eye(3)], 1)[:, :, None]
    residuals = sample(image, points, nearest=True) - sample(image, around, nearest=True).mean(0)
    spread = (residuals - residuals.median()).abs().median()
    return max(1.4826 * (6 / 7) ** 0.5 * float(spread), 1e-3)


def denoise(image: Tensor, noise: float) -> Tensor:
    """Average each voxel with the neighbours whose 3x3x3 patches differ from its own by about the noise."""
    padded = pad(image[None] / noise, (2,) * 6, mode="replicate")[0]
    depth = SLAB if image.is_cpu else len(image)
    return torch.cat([_inner(padded[top : top + depth + 4]) for top in range(0, len(image), depth)]).mul_(
        noise
    )


def _inner(block: Tensor) -> Tensor:
    """The block, in units of its noise, denoised and without its margin of two voxels."""
    # On the flattened block a neighbour is a fixed stride away, and every operation runs on one long line.
    line = block.flatten()
    strides = block.stride()
    margin = sum(strides)
    change, total = torch.zeros_like(line), torch.ones_like(line)
    for offset in OFFSETS:
        reach = sum(step * stride for step, stride in zip(offset, strides, strict=True))
        difference = line[reach:] - line[:-reach]
        distance = difference.square()
        for stride in strides:
            distance = (distance[: -2 * stride] + distance[stride:-stride]).add_(distance[2 * stride :])
        # Noise alone gives a distance of 2 a voxel. The weight falls from 1 at no distance to 0 at 8.
        weight = distance.mul_(-1 / (27 * 8)).add_(1).clamp_(min=0)
        here, there = (slice(start, start + len(weight)) for start in (margin, margin + reach))
        change[here].addcmul_(weight, difference[here])
        change[there].addcmul_(weight, difference[here], value=-1)
        total[here].add_(weight)
        total[there].add_(weight)
    return torch.addcdiv(line, change, total).view(block.shape)[2:-2, 2:-2, 2:-2]
