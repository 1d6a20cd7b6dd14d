"""The rating of a T1, from what its preparation found."""

from dataclasses import dataclass

import numpy as np

from alveus.anatomy.quality import COVERAGE, Rating, rate
from alveus.imaging.volume import Volume


@dataclass(frozen=True, eq=False)
class Findings:
    head: Volume  # in RAS order, as scanned; its brightest is about 1
    from_mni: np.ndarray
    noise: float  # its standard deviation in white matter, over white matter's intensity
    contrast: float  # white less gray matter, over white
    bias: float  # the standard deviation of the shading's logarithm over the brain
    fit: float  # correlation with the template inside the brain, after the warp
    coverage: float  # the share of the template's brain at which the scan has a signal


def rate_t1(name: str, found: Findings) -> Rating:
    return rate(name, [(COVERAGE, found.coverage)])
