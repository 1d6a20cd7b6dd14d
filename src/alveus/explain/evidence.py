"""An explanation as a map of one modality. Positive values are evidence against the control class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import Tensor

from alveus.anatomy.atlas import Atlas
from alveus.anatomy.prepared import Prepared
from alveus.anatomy.template import mni_grid
from alveus.explain.case import Case, picture_grid
from alveus.imaging.filters import blur
from alveus.imaging.resample import FWHM_PER_SIGMA, Grid, resample
from alveus.imaging.volume import Volume

SPACING_MM = 2.0
SMOOTHING_MM = 8.0  # full width at half maximum: single voxels' gradients are mostly noise
PICTURE_SHAPE = (200, 200, 1)


@dataclass(frozen=True, eq=False)
class Evidence:
    pet: bool  # whether it is of the paired PET
    layers: dict[str, Volume]  # log-odds per ml on one grid, by the alignment of the views that gave them

    @classmethod
    def of(cls, case: Case, shares: Sequence[Tensor]) -> list["Evidence"]:
        """From each view's log-odds per voxel. The views of one modality add up."""
        grid = picture_grid(PICTURE_SHAPE) if case.is_picture else mni_grid(SPACING_MM)
        found = []
        for views in case.by_modality():
            sums: dict[str, np.ndarray] = {}
            for view in views:
                own = Volume(shares[view].cpu().numpy(), case.grids[view].affine)
                alignment = case.views[view].alignment
                sums[alignment] = sums.get(alignment, 0) + resample(own, grid).data / own.voxel_ml
            sigma = SMOOTHING_MM / FWHM_PER_SIGMA
            layers = {name: blur(Volume(data, grid.affine), sigma) for name, data in sums.items()}
            found.append(cls(case.views[views[0]].pet, layers))
        return found

    @property
    def in_mni(self) -> Volume:
        return _added(list(self.layers.values()))

    def on_scan(self, prepared: Prepared, grid: Grid) -> Volume:
        """On the person's own anatomy. The grid lies in the scan's millimetres."""
        carried = [prepared.to_native(layer, name == "warped", grid) for name, layer in self.layers.items()]
        return _added(carried)

    def on_picture(self, shape: Sequence[int]) -> np.ndarray:
        """(rows, columns), on a 2D image of this size."""
        return resample(self.in_mni, picture_grid((*shape, 1))).data[..., 0]


def by_region(evidence: Volume, atlas: Atlas) -> pd.DataFrame:
    """For each region of a map in MNI space: its `log_odds`, the same `per_ml`, and their centre x, y, z.

    The densest comes first. By their totals, large regions would lead whatever the map showed.
    """
    labels = resample(atlas.labels, Grid.of(evidence), nearest=True).data
    inside = np.nonzero(labels)
    values = evidence.data[inside].astype(float)

    def sums(weights: np.ndarray) -> np.ndarray:
        return np.bincount(labels[inside], weights, max(atlas.names) + 1)[list(atlas.names)]

    centres = np.stack([sums(index * values**2) for index in inside], axis=1)
    centres /= np.maximum(sums(values**2), 1e-300)[:, None]
    places = centres @ evidence.affine[:3, :3].T + evidence.affine[:3, 3]
    regions = pd.DataFrame(places, list(atlas.names.values()), ["x", "y", "z"])
    per_ml = sums(values) / np.maximum(sums(np.ones(len(values))), 1)
    regions = regions.assign(log_odds=sums(values) * evidence.voxel_ml, per_ml=per_ml)
    return regions.sort_values("per_ml", ascending=False)


def peak(evidence: Volume) -> np.ndarray:
    """Where the evidence against the control class is strongest, in millimetres."""
    index = np.unravel_index(evidence.data.argmax(), evidence.data.shape)
    return np.asarray(evidence.affine @ [*index, 1])[:3]


def _added(layers: Sequence[Volume]) -> Volume:
    return layers[0].holding(sum((layer.data for layer in layers[1:]), layers[0].data))
