"""The inside of the skull, by the smaller of deepbet's two networks (Fisch et al., 2024)."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import cc3d
import numpy as np
import torch

from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume
from alveus.networks.brain_mask import BrainMaskNet
from alveus.networks.torchscript import read_weights
from alveus.runtime.compute import Compute

SURE = 4  # log odds beyond which a voxel is wholly in or out


def brain_odds(head: Volume, grid: Grid, compute: Compute) -> Volume:
    """From 0 outside the brain to 1 inside, passing 0.5 at its edge. The brain is one piece, with no holes.

    The grid should show the head upright, in RAS order, in about 2 mm voxels and multiples of 32 of them.
    """
    view = resample(head, grid).data
    low, high = np.percentile(view[::3, ::3, ::3], [0.5, 99.5])
    image = torch.from_numpy(view).to(compute.anatomy_device())
    image = image.sub_(low).div_(high - low + 1e-30).clamp_(0, 1)
    image = 0.449 + 0.226 * (image - image.mean()) / (image.std() + 1e-6)  # as the network was trained
    with torch.inference_mode():
        odds = _network(compute)(image).div_(2 * SURE).add_(0.5).clamp_(0, 1).cpu().numpy()
    found = odds > 0.5
    brain = ~_largest(~_largest(found))
    odds[brain != found] = brain[brain != found]
    return Volume(odds, grid.affine)


def _largest(mask: np.ndarray) -> np.ndarray:
    pieces, count = cc3d.connected_components(mask, connectivity=6, return_N=True)
    return mask if count < 2 else pieces == 1 + np.bincount(pieces[mask])[1:].argmax()


@cache
def _network(compute: Compute) -> BrainMaskNet:
    weights = read_weights(Path(str(distribution("deepbet").locate_file("data/models/bbox_model.pt"))))
    with torch.random.fork_rng(devices=[]):  # building layers draws from the caller's random numbers
        network = BrainMaskNet()
    network.load_state_dict(weights)
    return network.to(compute.anatomy_device(), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
