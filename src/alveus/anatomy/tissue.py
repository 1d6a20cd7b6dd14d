"""Each voxel's shares of gray matter, white matter and CSF, read as a mix of two pure tissues."""

from dataclasses import dataclass

import torch
from torch import Tensor

NOISE_MARGIN = 0.05  # the share of a contrast by which a voxel may miss a pure tissue and still be pure
DEEP_GRAY = 0.2  # how far towards white matter pure gray reaches: its deep layers and nuclei hold myelin
GRAY_ODDS = (0.02, 0.12)  # the atlas's, under which there is no gray matter, and over which there may be all


@dataclass(frozen=True)
class Levels:
    """Pure tissues' intensities in the bias-corrected scan."""

    csf: float
    gm: float
    wm: float


TEMPLATE_LEVELS = Levels(csf=0.35, gm=0.74, wm=1.0)


def pure_levels(csf: Tensor, gm: Tensor, wm: Tensor) -> Levels:
    """From the intensities where the template has little but that tissue."""
    return Levels(float(csf.quantile(0.33)), float(gm.median()), float(wm.median()))  # CSF is seldom pure


def tissue_shares(image: Tensor, levels: Levels, gray_odds: Tensor) -> tuple[Tensor, Tensor]:
    """Gray and white matter, from a bias-corrected image and the atlas's odds of gray matter in each voxel.

    Half CSF and half white matter looks just like gray matter. Where the atlas has none, as along the
    ventricles and in deep white matter, such a voxel is read as that mix.
    """
    csf, gm, wm = levels.csf, levels.gm, levels.wm
    white = _ramp(image, gm + DEEP_GRAY * (wm - gm), wm)
    mixed = _ramp(image, csf + NOISE_MARGIN * (wm - csf), wm - NOISE_MARGIN * (wm - csf))
    possible = _ramp(gray_odds, *GRAY_ODDS)
    return solid_share(image, levels).sub_(white).mul_(possible), torch.lerp(mixed, white, possible)


def solid_share(image: Tensor, levels: Levels) -> Tensor:
    """All but CSF, where there may be gray matter."""
    return _ramp(image, levels.csf, levels.gm - NOISE_MARGIN * (levels.gm - levels.csf))


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return (values - low).div_(high - low).clamp_(0, 1)
