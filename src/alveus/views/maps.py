"""Whole volumes in MNI space."""

from dataclasses import dataclass

from alveus.anatomy.template import mni_grid
from alveus.imaging.filters import blur
from alveus.imaging.resample import FWHM_PER_SIGMA
from alveus.imaging.volume import Volume
from alveus.views.scans import Scan, View


@dataclass(frozen=True, kw_only=True)
class Map(View):
    content: str = "map"  # as in Prepared.in_mni: by default modulated gray matter, or SUVR
    spacing: float = 1.5  # mm
    smoothing: float = 0.0  # full width at half maximum, mm
    head_ml: float = 1500.0  # gray matter is scaled to a head of this size, where the head's size is known

    def make(self, scan: Scan) -> Volume:
        volume = scan.prepared.in_mni(self.content, mni_grid(self.spacing))
        if self.content == "map" and scan.source.modality == "T1":
            volume = volume.holding(volume.data * (self.head_ml / scan.prepared.measures["icv_ml"]))
        return blur(volume, self.smoothing / FWHM_PER_SIGMA) if self.smoothing else volume
