"""The scanner's smooth shading, fitted together with the tissues' intensities (Van Leemput et al., 1999)."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from alveus.anatomy.align import least_squares
from alveus.anatomy.template import BRAIN_CENTRE
from alveus.imaging.fields import lattice
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume

DEGREE = 4
POWERS = np.array([p for p in itertools.product(range(DEGREE + 1), repeat=3) if sum(p) <= DEGREE])
RADII_MM = (76, 98, 86)  # of an ellipsoid that holds the template's brain
ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Bias:
    weights: Tensor  # of a polynomial in MNI coordinates: the logarithm of white matter's intensity
    from_mni: np.ndarray

    def at(self, points: Tensor) -> Tensor:
        """White matter's intensity at points (3, N) in MNI millimetres."""
        return (self.weights @ _terms(points)).exp()

    def on(self, grid: Grid) -> np.ndarray:
        coarse = grid.coarsened(7)
        points = lattice(np.linalg.inv(self.from_mni) @ coarse.affine, coarse.shape)
        return resample(
            Volume(self.at(points.view(3, -1)).view(coarse.shape).numpy(), coarse.affine), grid
        ).data


def fit_bias(values: Tensor, points: Tensor, priors: Tensor, from_mni: np.ndarray) -> Bias:
    """From intensities (N,), their places (3, N) and their odds (3, N) of CSF, gray and white matter."""
    terms = _terms(points)
    weights = torch.zeros(len(terms))
    weights[0] = values[priors[2] > 0.7].median().log()
    priors = priors + 0.05  # no brain is quite the template
    shares = priors**4
    for _ in range(ROUNDS):
        level = values / (weights @ terms).exp()
        means = (shares @ level / shares.sum(1))[:, None]
        squares = (level - means).square()
        variances = (shares * squares).sum(1, keepdim=True) / shares.sum(1, keepdim=True) + 1e-4
        shares = priors * (-0.5 * squares / variances).clamp(min=-30).exp() / variances.sqrt()
        shares /= shares.sum(0) + 0.01  # what fits no tissue has no say
        # CSF is left out, for its darkness says little of the shading.
        precision = (shares * means**2 / variances)[1:]
        error = (precision * (level / means[1:] - 1)).sum(0) / (precision.sum(0) + 1e-9)
        weights += 1.5 * least_squares(terms, error, precision.sum(0))
    white = shares[2] @ (values / (weights @ terms).exp()) / shares[2].sum()
    weights[0] += white.log()
    return Bias(weights, from_mni)


def _terms(points: Tensor) -> Tensor:
    unit = (points - points.new_tensor(BRAIN_CENTRE)[:, None]) / points.new_tensor(RADII_MM)[:, None]
    unit = unit / unit.square().sum(0).sqrt().clamp(min=1)  # beyond the brain the field stays as at its edge
    x, y, z = torch.stack([unit**power for power in range(DEGREE + 1)], 1)
    return x[POWERS[:, 0]] * y[POWERS[:, 1]] * z[POWERS[:, 2]]
