"""Rigid and affine alignment of two images of like contrast, by robust Gauss-Newton on fixed points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from alveus.imaging.fields import gradient, sample, transform_points
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, coarsen, resample
from alveus.imaging.volume import Volume

MOST_STEPS = 20
SETTLED = 0.02  # a step that moves no point by more than this share of the blur ends a level
LEVER_MM = 80  # how far from its centre a brain reaches; it puts turns and shifts on one scale
ROTATIONS = np.array([np.cross(axis, np.eye(3)).T.ravel() for axis in np.eye(3)])  # (3, 9) generators


@dataclass(frozen=True, eq=False)
class Alignment:
    transform: np.ndarray  # (4, 4), from the fixed image's millimetres to the moving image's
    correlation: float  # of the two images over the region, at the last blur


def align(
    fixed: Volume,
    moving: Volume,
    start: np.ndarray,
    region: Volume,
    *,
    rigid: bool = False,
    blurs_mm: Sequence[float] = (6, 2.5),
) -> Alignment:
    """Refine `start` so that `moving` matches `fixed` wherever `region`, in the fixed space, is over 0.5.

    The images may differ by an offset and by a gain that slopes across the head. Points outside the moving
    image's field of view have no say. Of several starts (n, 4, 4), the best at the first blur goes on.
    """
    starts = list(np.reshape(start, (-1, 4, 4)))
    for blur_mm in blurs_mm:
        level = _Level(fixed, moving, region, blur_mm)
        best = max((level.refine(transform, rigid) for transform in starts), key=lambda fit: fit.correlation)
        starts = [best.transform]
    return best


def pose_warnings(from_mni: np.ndarray) -> tuple[str, ...]:
    """No head lies more than 60 degrees from how a right header says. A wrong one may also mirror it."""
    left, _, right = np.linalg.svd(from_mni[:3, :3])
    cosine = (np.trace(left @ right) - 1) / 2
    return ("The head does not lie as the file says, so left and right are unverified.",) * int(cosine < 0.5)


def turn(
    angles: Sequence[float] | np.ndarray, centre: Sequence[float] | np.ndarray = (0, 0, 0)
) -> np.ndarray:
    """(4, 4): the rotation about `centre` around the vector `angles`, by its length in radians."""
    generator = torch.from_numpy(np.asarray(angles, float) @ ROTATIONS).view(3, 3)
    return about(torch.linalg.matrix_exp(generator).numpy(), centre)


def about(linear: np.ndarray, centre: Sequence[float] | np.ndarray) -> np.ndarray:
    """(4, 4): a (3, 3) linear map that leaves `centre` in place."""
    transform = np.eye(4)
    transform[:3] = np.column_stack([linear, centre - linear @ centre])
    return transform


class _Level:
    """Both images at one blur: the fixed one as values at points, the moving one with its slopes."""

    def __init__(self, fixed: Volume, moving: Volume, region: Volume, blur_mm: float) -> None:
        lattice = Grid.of(region).coarsened(max(1.5 * blur_mm, 5))
        indices = np.argwhere(resample(region, lattice).data > 0.5).T.astype(np.float32)
        self.points = transform_points(lattice.affine, torch.from_numpy(indices))  # (3, N) mm
        self.centre = self.points.mean(1).double().numpy()
        self.levers = (self.points - self.points.mean(1, keepdim=True)) / LEVER_MM
        fixed, moving = (blur(coarsen(image, 0.8 * blur_mm), blur_mm) for image in (fixed, moving))
        target = sample(
            torch.from_numpy(fixed.data), transform_points(np.linalg.inv(fixed.affine), self.points)
        )
        self.target = target / target.square().mean().sqrt()
        self.ramps = torch.cat([torch.ones(1, len(target)), self.levers])  # (4, N), what the gain is made of
        image = torch.from_numpy(moving.data / (np.abs(moving.data).max() + 1e-30))
        self.image = torch.cat([image[None], gradient(image)])
        self.to_index = np.linalg.inv(moving.affine)
        self.blur_mm = blur_mm

    def refine(self, transform: np.ndarray, rigid: bool) -> Alignment:
        last = np.zeros(6 if rigid else 12)
        for _ in range(MOST_STEPS):
            step = self._step(*self._look(transform), rigid)
            if step @ last > 0:  # where images differ, Gauss-Newton falls short time after time
                step += 0.6 * last
            last = step * min(1, 1.5 * self.blur_mm / (np.abs(step).max() + 1e-9))
            shift, linear = last[:3], last[3:]
            if rigid:
                change = turn(linear / LEVER_MM, self.centre)
            else:
                change = about(np.eye(3) + linear.reshape(3, 3) / LEVER_MM, self.centre)
            change[:3, 3] += shift
            transform = transform @ change
            if np.abs(last).max() < SETTLED * self.blur_mm:
                break
        values, _, seen = self._look(transform)
        if seen.float().mean() < 0.25:
            return Alignment(transform, 0.0)
        return Alignment(
            transform, float(torch.stack([values, self.target])[:, seen].corrcoef()[0, 1].nan_to_num())
        )

    def _look(self, transform: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """At each point: the moving image, its slope per fixed millimetre, and whether it is in view."""
        to_index = self.to_index @ transform
        indices = transform_points(to_index, self.points)
        found = sample(self.image, indices)
        seen = ((indices > 0) & (indices < torch.tensor(self.image.shape[1:])[:, None] - 1)).all(0)
        return found[0], found.new_tensor(to_index[:3, :3].T) @ found[1:], seen

    def _step(self, values: Tensor, slopes: Tensor, seen: Tensor, rigid: bool) -> np.ndarray:
        """A shift, then a turn or a linear map, in millimetres at the brain's edge."""
        # The error is in the fixed image's units: in the moving one's, shrinking to a blank spot would win.
        shading = torch.cat([self.ramps[:1], self.ramps * values])
        match = least_squares(shading, self.target, seen.float())
        residual = match @ shading - self.target
        slopes = slopes * (match[1:] @ self.ramps)
        scale = 4 * residual[seen].abs().median().nan_to_num() + 1e-3
        weights = seen / (1 + (residual / scale).square())  # Cauchy's: large ventricles are outliers
        linear = (slopes[:, None] * self.levers).flatten(0, 1)
        motions = torch.cat([slopes, linear.new_tensor(ROTATIONS) @ linear if rigid else linear])
        step = -least_squares(torch.cat([motions, shading]), residual, weights)[: len(motions)]
        return 1.5 * step.double().numpy()


def least_squares(terms: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    weighted = terms * weights
    normal = (weighted @ terms.T).double()
    normal += torch.diag(1e-5 * normal.diag() + 1e-9)
    return torch.linalg.solve(normal, (weighted @ values).double()).float()
