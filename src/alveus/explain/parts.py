"""A scan cut into parts that can be hidden one by one: atlas regions, or superpixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from alveus.anatomy.atlas import default_atlas
from alveus.explain.case import Case
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume

SUPERPIXELS = 49  # in a 2D image
SUPERVOXELS = 150  # in a stack or volume: with fewer, a part's middle can lie far from what counts in it


@dataclass(frozen=True, eq=False)
class Parts:
    labels: Sequence[Tensor]  # for each view, each voxel's part; 0 is never hidden
    count: int  # with 0

    def painted(self, case: Case, effects: np.ndarray) -> list[Tensor]:
        """Each part's effect, spread evenly over its voxels in all the views that show it."""
        sizes = sum(torch.bincount(labels.flatten(), minlength=self.count) for labels in self.labels)
        density = torch.tensor(effects).to(case.contrast) / torch.as_tensor(sizes).clamp(min=1)
        return [density[labels] for labels in self.labels]


def regions(case: Case) -> Parts:
    """The atlas's regions. A 2D image lies in no atlas, so it gets superpixels."""
    if case.is_picture:
        return superpixels(case)
    return _cut(case, case.by_modality(), lambda _: default_atlas().labels)


def superpixels(case: Case) -> Parts:
    """SLIC's compact patches of like brightness within the head, and one part for all that is around it.

    Each regional measure is a part of its own.
    """
    from skimage.segmentation import slic

    def cut(view: int) -> Volume:
        if case.is_regional(view):
            return default_atlas().labels
        grid = case.grids[view].coarsened(1.5 if case.is_picture else 3)
        grid = Grid((*grid.shape[:2], 1), grid.affine) if case.grids[view].shape[2] == 1 else grid
        scan, control = (
            resample(Volume(each[view].cpu().numpy(), case.grids[view].affine), grid)
            for each in (case.scan, case.control)
        )
        brightness = blur(scan.holding(np.abs(scan.data) + np.abs(control.data)), 3).data
        inside = brightness >= 0.15 * np.percentile(brightness, 99)
        thick = np.array(grid.shape) > 1
        labels = slic(
            scan.data.squeeze(),
            SUPERPIXELS if case.is_picture else SUPERVOXELS,
            compactness=0.3,
            spacing=grid.spacing[thick] / grid.spacing.min(where=thick, initial=np.inf),
            mask=inside.squeeze(),
            channel_axis=None,
        )
        return scan.holding(labels.reshape(grid.shape) + 1)

    kinds = product(case.by_modality(), (False, True))
    groups = [[view for view in views if case.is_regional(view) == regional] for views, regional in kinds]
    return _cut(case, [group for group in groups if group], cut)


def _cut(case: Case, groups: Sequence[Sequence[int]], labels_for: Callable[[int], Volume]) -> Parts:
    """The views of one group share their parts, so that a part is hidden from all of them at once."""
    labels, count = [torch.zeros_like(view, dtype=torch.long) for view in case.scan], 1
    for views in groups:
        cut = labels_for(views[0])
        for view in views:
            if case.is_regional(view):
                found = torch.tensor(list(default_atlas().names)).to(labels[view]).view_as(labels[view])
            else:
                found = torch.tensor(resample(cut, case.grids[view], nearest=True).data).to(labels[view])
            labels[view] = torch.where(found > 0, found + count - 1, 0)
        count += int(cut.data.max())
    return Parts(labels, count)
