"""The brain alone, on the grids that volume networks take."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from alveus.anatomy.template import mni_grid, template
from alveus.imaging.filters import blur
from alveus.imaging.resample import FWHM_PER_SIGMA, Grid, resample
from alveus.imaging.volume import Volume
from alveus.views.maps import Map
from alveus.views.scans import Scan, View

BRAIN_BOX_MM = np.array([[-78, -112, -76], [78, 80, 88]])  # the template's brain, with a few mm to spare
MARGIN_MM = 5.0  # round the template's brain, for the cortex of a brain that does not fit it exactly
CLIP_PERCENTILES = (0.5, 99.5)


@dataclass(frozen=True, kw_only=True)
class BrainView(View):
    content: str = "map"  # as in Prepared.in_mni
    smoothing: float = 0.0  # of gray matter alone, as PET is smooth already: full width at half maximum, mm
    same_head: bool = False  # scale a T1's gray matter to a head of the usual size

    def grid(self) -> Grid:
        raise NotImplementedError

    def make(self, scan: Scan) -> Volume:
        volume = scan.prepared.in_mni(self.content, self.grid())
        if self.content != "map":
            return volume
        if self.same_head and scan.source.modality == "T1":
            volume = volume.holding(volume.data * (Map.head_ml / scan.prepared.measures["icv_ml"]))
        if self.smoothing and scan.source.modality != "FDG":
            volume = blur(volume, self.smoothing / FWHM_PER_SIGMA)
        return volume.holding(volume.data * (resample(_near_brain(), self.grid()).data > 0.5))


@dataclass(frozen=True, kw_only=True)
class PaddedMap(BrainView):
    """CAT12's box, with its coronal slices padded to a multiple of 16: 128 x 137 x 128 at 1.5 mm."""

    spacing: float = 1.5  # mm
    centred: bool = False  # on the midline, so that a flip is a mirror image; or else on CAT12's own voxels

    def grid(self) -> Grid:
        box = mni_grid(self.spacing)
        padding = -np.array(box.shape) % 16 * (1, 0, 1)
        affine = box.affine.copy()
        affine[:3, 3] -= (padding / 2 if self.centred else padding // 2) * self.spacing
        return Grid(tuple((box.shape + padding).tolist()), affine)


@dataclass(frozen=True, kw_only=True)
class BrainCube(BrainView):
    """The brain's box, stretched to a cube."""

    size: int = 112
    enhance: bool = False  # a median filter, rescaling and histogram equalisation

    def grid(self) -> Grid:
        steps = (BRAIN_BOX_MM[1] - BRAIN_BOX_MM[0]) / self.size
        affine = np.diag([*steps, 1.0])
        affine[:3, 3] = BRAIN_BOX_MM[0] + steps / 2
        return Grid((self.size,) * 3, affine)

    def make(self, scan: Scan) -> Volume:
        volume = super().make(scan)
        if not self.enhance:
            return volume
        inside = scan.prepared.in_mni("mask", self.grid()).data > 0.5
        return volume.holding(enhanced(volume.data * inside))


def enhanced(brain: np.ndarray) -> np.ndarray:
    """A 3x3x3 median, clipped, with a flat histogram from 0 to 1 within the brain. Zeros stay zero."""
    inside, result = brain > 0, np.zeros(brain.shape, np.float32)
    if inside.any():
        windows = sliding_window_view(np.pad(brain, 1), (3, 3, 3))[inside].reshape(-1, 27)
        windows.partition(13, axis=1)
        values = windows[:, 13].clip(*np.percentile(windows[:, 13], CLIP_PERCENTILES))
        _, rank, counts = np.unique(values, return_inverse=True, return_counts=True)
        result[inside] = (np.cumsum(counts) / len(values))[rank]
    return result


@cache
def _near_brain() -> Volume:
    spread = blur(template(3.0).mask, MARGIN_MM / 2)
    return spread.holding((spread.data > 0.025).astype(np.float32))  # two standard deviations out
