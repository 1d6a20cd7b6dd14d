"""Each voxel's shares of gray matter, white matter and CSF, read as a mix of two pure tissues."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Levels:
    """Pure tissues' intensities in the bias-corrected scan."""

    csf: float
    gm: float
    wm: float


def pure_levels(values: Tensor, priors: Tensor) -> Levels:
    """From intensities (N,) and their odds (3, N) of being CSF, gray and white matter."""
    csf, gm, wm = (values[prior > 0.85] for prior in priors)
    return Levels(float(csf.quantile(0.3)), float(gm.median()), float(wm.median()))


def tissue_shares(image: Tensor, levels: Levels, gray_allowed: Tensor) -> tuple[Tensor, Tensor]:
    """Gray and white matter. Where no gray matter can be, its intensity is CSF mixed with white matter."""
    solid = ((image - levels.csf) / (levels.gm - levels.csf)).clamp_(0, 1)
    white = ((image - levels.gm) / (levels.wm - levels.gm)).clamp_(0, 1)
    mixed = ((image - levels.csf) / (levels.wm - levels.csf)).clamp_(0, 1)
    return solid.sub_(white).mul_(gray_allowed), torch.lerp(mixed, white, gray_allowed)
