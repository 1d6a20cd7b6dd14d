"""An explanation as a map of one modality. Positive values are evidence against the control class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import Tensor

from alveus.anatomy.atlas import Atlas, default_atlas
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
    regional: bool = False  # from regional measures alone: each region holds just its own term, unsmoothed

    @classmethod
    def of(cls, case: Case, shares: Sequence[Tensor]) -> list["Evidence"]:
        """From each view's log-odds per voxel. The views of one modality add up."""
        grid = picture_grid(PICTURE_SHAPE) if case.is_picture else mni_grid(SPACING_MM)
        found = []
        for views in case.by_modality():
            sums: dict[str, np.ndarray] = {}
            for view in views:
                own = Volume(shares[view].cpu().numpy(), case.grids[view].affine)
                if case.is_regional(view):
                    alignment, density = "warped", _painted(own.data.ravel(), grid)
                else:
                    alignment, density = case.views[view].alignment, resample(own, grid).data / own.voxel_ml
                sums[alignment] = sums.get(alignment, 0) + density
            regional = all(map(case.is_regional, views))
            sigma = 0 if regional else SMOOTHING_MM / FWHM_PER_SIGMA
            layers = {name: blur(Volume(data, grid.affine), sigma) for name, data in sums.items()}
            found.append(cls(case.views[views[0]].pet, layers, regional))
        return found

    @property
    def in_mni(self) -> Volume:
        return _added(list(self.layers.values()))

    @property
    def strongest(self) -> float:
        """The value that earns full colour. The term of one tiny region must not outshine all the others."""
        sizes = np.abs(self.in_mni.data)
        return float(np.percentile(sizes[sizes > 0], 99) if self.regional and sizes.any() else sizes.max())

    @property
    def ranked_by(self) -> str:
        """A column of `by_region`. A regional measure is one input, whatever the size of its region."""
        return "log_odds" if self.regional else "per_ml"

    def on_scan(self, prepared: Prepared, grid: Grid) -> Volume:
        """Log-odds per ml of the person's own anatomy. The grid lies in the scan's millimetres."""
        layers = self.layers.items()
        return _added([prepared.density_to_native(layer, name == "warped", grid) for name, layer in layers])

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


def _painted(terms: np.ndarray, grid: Grid) -> np.ndarray:
    """Log-odds per ml, from those of each region of the default atlas. An unknown measure gives none."""
    atlas = default_atlas()
    labels, totals = resample(atlas.labels, grid, nearest=True), np.zeros(max(atlas.names) + 1)
    totals[list(atlas.names)] = np.nan_to_num(terms)
    sizes = np.bincount(labels.data.ravel(), minlength=len(totals)).clip(1) * labels.voxel_ml
    return np.asarray((totals / sizes).astype(np.float32)[labels.data])


def _added(layers: Sequence[Volume]) -> Volume:
    return layers[0].holding(sum((layer.data for layer in layers[1:]), layers[0].data))
