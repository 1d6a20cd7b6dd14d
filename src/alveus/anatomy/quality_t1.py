"""The rating of a T1, from what its preparation found."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from alveus.anatomy.quality import COVERAGE, Check, Rating, rate, voxel_mm
from alveus.anatomy.template import BRAIN_CENTRE, template
from alveus.anatomy.uptake import in_view
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, coarsen, resample
from alveus.imaging.volume import Volume

GHOSTING = Check(
    "ghosting", 0.02, 0.04, 0.06, "ghosts in the air around it are {:.0%} as bright as white matter"
)
DOUBLING = Check("doubling", 0.08, 0.14, 0.2, "it is ghosted: it matches a shifted copy of itself at {:.2f}")
NOISE = Check("noise", 0.1, 0.33, 0.8, "its noise is {:.0%} of the contrast between gray and white matter")
BIAS = Check("bias", 0.15, 0.35, 0.7, "its brightness varies by about {:.0%} across the brain")
RESOLUTION = Check("resolution", 1.1, 2.7, 5, "its voxels are {:.1f} mm across")
# Atrophy lowers the fit a little, so full marks start below what old and shrunken brains reach.
FIT = Check("fit", 0.7, 0.58, 0.46, "it matches the template poorly (correlation {:.2f})")

NEAREST_GHOST_MM = 10
LEAST_AIR = 200  # points; a field of view may be too tight to show ghosts
AROUND_CROWN = Grid((53, 61, 29), np.array([[5, 0, 0, -130], [0, 5, 0, -170], [0, 0, 5, 15], [0, 0, 0, 1.0]]))
BEYOND_SCALP_MM = (98, 120, 100)  # half-axes about the brain's centre, with room for a thick scalp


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
    return rate(
        name,
        [
            (COVERAGE, found.coverage),
            (GHOSTING, ghosting(found.head, found.from_mni)),
            (DOUBLING, doubling(found.head)),
            (NOISE, found.noise / max(found.contrast, 0.01)),
            (BIAS, found.bias),
            (RESOLUTION, voxel_mm(found.head.spacing)),
            (FIT, found.fit),
        ],
    )


def ghosting(head: Volume, from_mni: np.ndarray) -> float:
    """How unevenly bright the air around the crown is, over white matter. Noise alone is even."""

    def around_crown(volume: Volume) -> np.ndarray:
        return resample(volume, AROUND_CROWN, transform=from_mni).data[air]

    places = (
        np.moveaxis(np.indices(AROUND_CROWN.shape), 0, -1) * AROUND_CROWN.spacing + AROUND_CROWN.affine[:3, 3]
    )
    air = np.linalg.norm((places - BRAIN_CENTRE) / BEYOND_SCALP_MM, axis=-1) > 1
    air &= in_view(head, AROUND_CROWN, from_mni)
    if air.sum() < LEAST_AIR:
        return 0.0
    coarse, wm = blur(coarsen(head, 4), 2), template(3).wm
    white = np.median(resample(coarse, Grid.of(wm), transform=from_mni).data[wm.data > 0.9])
    values = around_crown(coarse)
    noisy = (
        around_crown(blur(coarsen(head.holding(head.data > 0), 4), 2)) > 0.95
    )  # not padded or masked with zeros
    floor = np.percentile(values[noisy], 10) if noisy.sum() > LEAST_AIR else 0
    return float(max(np.percentile(values, 95) - floor, 0) / max(white, 1e-6))


def doubling(head: Volume) -> float:
    """The strongest likeness of the scan's fine detail to itself, moved along one axis as a ghost is.

    It finds the ghosts that fall on the head, or that have no air to show in.
    """
    coarse = coarsen(head, 2.5)
    detail = coarse.data - blur(coarse, coarse.spacing).data
    peaks = [0.0]
    for axis, step in enumerate(coarse.spacing):
        size, others = detail.shape[axis], tuple({0, 1, 2} - {axis})
        alike = fft.irfft((np.abs(fft.rfft(detail, axis=axis)) ** 2).sum(others), size)
        # A copy makes a sharp peak, where the long straight edges of a head make a slope.
        sharp = alike - (np.roll(alike, 2) + np.roll(alike, -2)) / 2
        peaks += list(np.abs(sharp / sharp[0])[int(NEAREST_GHOST_MM / step) + 3 : size // 2 + 1])
    return float(max(peaks))
