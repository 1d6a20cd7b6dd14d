"""The lateral ventricles' volumes. Most are a few voxels wide, so the scan is interpolated first."""

from functools import cache

import numpy as np
import torch

from alveus.anatomy.atlas import default_atlas, gray_odds
from alveus.anatomy.deformation import growth, pull
from alveus.anatomy.template import mni_grid
from alveus.anatomy.tissue import GRAY_ODDS, Levels, tissue_shares
from alveus.imaging.boxes import box_around, box_holding, corners
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, crop, subdivide
from alveus.imaging.volume import Volume

NEAR = (0.05, 0.4)  # of the blurred outline: from where all CSF starts to count, and where it counts in full
PLAIN = (0.5, 0.9)  # the share of CSF that does so further out, where the warp fell short of a wide ventricle
REACH_MM = 20  # of the warp


def ventricle_volumes(brain: Volume, levels: Levels, warp: Volume, from_mni: np.ndarray) -> dict[str, float]:
    """Millilitres by region, from a bias-corrected brain."""
    volumes = {}
    for name in ("lateral_ventricle_left", "lateral_ventricle_right"):
        grid, territory, near, odds = _surroundings(name)
        part = crop(brain, box_holding(Grid.of(brain), corners(grid.moved(from_mni)), REACH_MM))
        seen = torch.from_numpy(pull(subdivide(part, 1), warp, from_mni, grid).data)
        gm, wm = tissue_shares(seen, levels, odds)
        fluid = ((seen > 0) * (1 - gm - wm)).numpy()
        counted = near + (1 - near) * np.interp(fluid, PLAIN, (0, 1)) * np.interp(odds, GRAY_ODDS, (1, 0))
        amounts = fluid * counted * growth(warp, from_mni, grid).numpy()
        volumes[name] = float(amounts[territory].sum()) * default_atlas().labels.voxel_ml
    return volumes


@cache
def _surroundings(name: str) -> tuple[Grid, np.ndarray, np.ndarray, torch.Tensor]:
    """A box around a ventricle; in it, its territory, the nearness to its outline and gray matter's odds."""
    atlas = default_atlas()
    (label,) = (label for label, each in atlas.names.items() if each == name)
    territory = atlas.territories["csf"].data == label
    box = box_around(territory, 1)
    near = np.interp(blur(crop(atlas.where(name), box), 1.5).data, NEAR, (0, 1))
    return mni_grid().cropped(box), territory[box], near, torch.tensor(gray_odds().data[box])
