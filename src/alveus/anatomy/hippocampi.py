"""The hippocampi's volumes, from a warp that was settled on them and the image that it was settled on."""

from functools import cache

import numpy as np
import torch

from alveus.anatomy.atlas import default_atlas
from alveus.anatomy.deformation import growth, pull
from alveus.anatomy.template import mni_grid
from alveus.anatomy.tissue import TEMPLATE_LEVELS, solid_share
from alveus.imaging.boxes import box_around
from alveus.imaging.resample import Grid
from alveus.imaging.volume import Volume

RING_MM = 5.0  # around a hippocampus, over which the warp spreads a part of its loss
SHARPENING = 0.4  # the power of its growth over the ring's, which gives that part back
USUAL_CONTRAST = 0.985  # that ratio in the atlas's heads


def hippocampus_volumes(toned: Volume, warp: Volume, from_mni: np.ndarray) -> dict[str, float]:
    """Millilitres by region, from a scan whose tissues are as bright as the template's.

    A warp is too smooth to shrink so thin a region alone. A change of the whole area is left as it is.
    """
    volumes = {}
    for name in ("hippocampus_left", "hippocampus_right"):
        grid, inside, ring = _surroundings(name)
        seen = torch.from_numpy(pull(toned, warp, from_mni, grid).data)
        sizes = growth(warp, from_mni, grid).numpy() * default_atlas().labels.voxel_ml
        contrast = sizes[inside].mean() / max(sizes[ring].mean(), 1e-9) / USUAL_CONTRAST
        tissue = (sizes * solid_share(seen, TEMPLATE_LEVELS).numpy())[inside].sum()
        volumes[name] = float(tissue * np.clip(contrast, 0.5, 2) ** SHARPENING)
    return volumes


@cache
def _surroundings(name: str) -> tuple[Grid, np.ndarray, np.ndarray]:
    """A box around a region, and in it the region's voxels and those of its ring."""
    region = default_atlas().where(name)
    steps = np.argwhere(np.ones((7, 7, 7))) - 3
    steps = steps[np.linalg.norm(steps * region.spacing, axis=1) <= RING_MM]
    near = np.zeros_like(region.data)
    near[*(np.argwhere(region.data)[:, None] + steps).T] = True
    box = box_around(near, 1)
    return mni_grid().cropped(box), region.data[box], (near & ~region.data)[box]
