"""Age and sex, as a view, so that the baseline that knows nothing else runs like any other method."""

from dataclasses import dataclass

import numpy as np

from alveus.imaging.volume import Volume
from alveus.views.scans import Scan, View


@dataclass(frozen=True, kw_only=True)
class Demographics(View):
    """(2, 1, 1): years of age, and 1 for male; NaN where unknown."""

    def make(self, scan: Scan) -> Volume:
        male = {"M": 1.0, "F": 0.0}.get(scan.sex, np.nan)
        return Volume(np.array([scan.age, male], np.float32).reshape(2, 1, 1), np.eye(4))

    @property
    def alignment(self) -> str:
        return ""

    def worth_caching(self, scan: Scan) -> bool:
        return False
