"""Slices after the three preparation steps of Dual-3DM3-AD: denoising, skull stripping and stereo views."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from alveus.imaging.filters import blur
from alveus.imaging.resample import FWHM_PER_SIGMA, Grid, resample
from alveus.imaging.volume import Volume
from alveus.views.maps import Map
from alveus.views.scans import Scan
from alveus.views.slices import Slices

Eye = Literal["left", "middle", "right"]
EYES: tuple[Eye, ...] = ("left", "middle", "right")

# As shares of a slice's side: 4 and 8 pixels of the paper's 192.
DISK_RADIUS = 4 / 192
BASELINE = 8 / 192


@dataclass(frozen=True, kw_only=True)
class TripletSlices(Slices):
    """Values keep their prepared scale, on which white matter, or a PET's reference region, is about 1."""

    denoise: bool = False
    strip: bool = False  # by morphology, for the content "head"
    eye: Eye = "middle"

    def make(self, scan: Scan) -> Volume:
        if self.eye == "middle":
            stack = scan.prepared.in_mni(self.content, self.grid())
            return stack.holding(np.stack([self._cleaned(each) for each in _pictures(stack)], axis=2))
        views = _stereo_stacks(scan, replace(self, eye="middle"))
        return Volume(views[EYES.index(self.eye)], self.grid().affine)

    def _cleaned(self, picture: np.ndarray) -> np.ndarray:
        if self.denoise:
            from alveus.imaging.quaternion_means import estimate_noise, quaternion_means

            picture = quaternion_means(picture[None], estimate_noise(picture))[0]
        if self.strip:
            from alveus.imaging.morphology import morphological_mask

            picture = picture * morphological_mask(picture, DISK_RADIUS * min(self.size))
        return picture


@dataclass(frozen=True, kw_only=True)
class WarpedTissue(Slices):
    """The fraction of the tissue that `content` names, lined up with the content "warped"."""

    def make(self, scan: Scan) -> Volume:
        return scan.prepared.through_warp(scan.prepared.volume(self.content), self.grid())


@dataclass(frozen=True, kw_only=True)
class Growth(Slices):
    """How large each place is beside the template's, in a head of the usual size: what the warp took away."""

    content: str = "warped"
    smoothing: float = 8.0  # full width at half maximum, mm

    def make(self, scan: Scan) -> Volume:
        from alveus.anatomy.deformation import growth

        prepared, warp = scan.prepared, scan.prepared.volume("warp")
        grid = Grid(warp.data.shape[1:], warp.affine)
        sizes = growth(warp, prepared.from_mni, grid).numpy() * (Map.head_ml / prepared.measures["icv_ml"])
        return resample(blur(Volume(sizes, grid.affine), self.smoothing / FWHM_PER_SIGMA), self.grid())


@lru_cache(maxsize=1)  # the right view is asked for just after the left
def _stereo_stacks(scan: Scan, middle: TripletSlices) -> np.ndarray:
    from alveus.imaging.block_depth import stereo_views

    baseline = BASELINE * middle.size[1]
    return np.stack([stereo_views(each, baseline) for each in _pictures(scan.view(middle))], axis=3)


def _pictures(stack: Volume) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(stack.data, 2, 0), np.float32)
