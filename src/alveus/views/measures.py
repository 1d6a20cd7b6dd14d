"""A scan's regional measures as one vector."""

from dataclasses import dataclass

import numpy as np

from alveus.anatomy.atlas import default_atlas
from alveus.imaging.volume import Volume
from alveus.views.scans import Scan, View

FLOOR = 1e-2  # ml or SUVR; keeps the logarithm of an empty region finite


@dataclass(frozen=True, kw_only=True)
class Measures(View):
    """(regions, 1, 1): the logarithm of each SUVR, or of each volume over the head's; NaN where unknown."""

    @property
    def alignment(self) -> str:
        return ""

    def make(self, scan: Scan) -> Volume:
        measures = scan.facts()["measures"]
        unit, head = ("suvr", 1) if scan.source.modality == "FDG" else ("ml", measures.get("icv_ml", 1))
        values = np.array([measures.get(f"{name}_{unit}") for name in default_atlas().names.values()], float)
        return Volume(np.log(np.maximum(values, FLOOR) / head).astype(np.float32)[:, None, None], np.eye(4))

    def worth_caching(self, scan: Scan) -> bool:
        return False
