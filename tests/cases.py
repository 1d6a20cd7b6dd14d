"""Small cases for the explainers, whose right answers are known."""

import nibabel
import numpy as np
import torch
from torch import nn

from alveus.anatomy.synthetic import synthetic_gray_matter
from alveus.anatomy.template import mni_grid, template
from alveus.explain.case import Case
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.views.maps import Map

GRID = mni_grid(8)
LEFT_HIPPOCAMPUS = (-27, -20, -16)


class Weighted(nn.Module):
    """Log-odds that are a weighted sum of each view's voxels."""

    def __init__(self, *weights):
        super().__init__()
        self.weights = weights

    def forward(self, *inputs):
        total = sum(
            (view * weight).flatten(1).sum(1) for view, weight in zip(inputs, self.weights, strict=True)
        )
        return torch.stack([-total / 2, total / 2], dim=1)


def brain(grid=GRID):
    return torch.tensor(resample(template(4).mask, grid).data)


def ball(centre, radius=14, grid=GRID):
    places = np.moveaxis(np.indices(grid.shape), 0, -1) @ grid.affine[:3, :3].T + grid.affine[:3, 3]
    return torch.tensor(np.linalg.norm(places - centre, axis=-1) <= radius).float()


def case(networks, scan, control, grids=(GRID,), views=None, **flags):
    networks = [network.eval().requires_grad_(False) for network in networks]
    views = views or [Map()] * len(scan)
    return Case(networks, views, grids, scan, control, torch.tensor([-1.0, 1.0]), **flags)


def write_one_sided(folder):
    """A healthy gray-matter map without its left hippocampus, stored with its axes swapped and flipped."""
    scan = synthetic_gray_matter(99, spacing=4)
    data = scan.data * (1 - 0.8 * ball(LEFT_HIPPOCAMPUS, 12, Grid.of(scan)).numpy())
    image = nibabel.Nifti1Image(data, scan.affine).as_reoriented([[2, -1], [0, 1], [1, -1]])
    write_volume(folder / "left.nii.gz", Volume(np.asarray(image.dataobj), image.affine))
    return folder / "left.nii.gz"
