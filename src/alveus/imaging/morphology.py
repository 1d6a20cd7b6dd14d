"""Skull stripping of one slice by morphology and a threshold (Khan et al., 2024, equations 3 and 4)."""

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

SMALLEST_PART = 0.2  # of the largest: a slice can cut the hemispheres or the temporal lobes apart


def morphological_mask(picture: np.ndarray, radius: float) -> np.ndarray:
    """What stays bright once all that is thinner than a disk, such as the scalp, is eroded away."""
    line = np.arange(-int(radius), int(radius) + 1)
    opened = ndimage.grey_opening(picture, footprint=np.hypot(line[:, None], line) <= radius)
    parts, _ = ndimage.label(opened > threshold_otsu(opened))
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    return np.asarray(ndimage.binary_fill_holes((sizes > SMALLEST_PART * sizes.max())[parts]))
