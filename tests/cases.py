"""Small cases for the explainers, whose right answers are known."""

import numpy as np
import torch
from torch import nn

from alveus.anatomy.template import mni_grid, template
from alveus.explain.case import Case
from alveus.imaging.resample import resample
from alveus.views.maps import Map

GRID = mni_grid(8)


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
