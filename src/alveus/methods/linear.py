"""Ridge logistic regression: `linear` on voxels, `regions` on regional measures, `age-sex` on just those."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from alveus.anatomy.atlas import default_atlas
from alveus.anatomy.template import template
from alveus.methods.method import EVERYTHING, VOLUMES, Fit, Method, Task, Variant
from alveus.networks.linear import VoxelLinear
from alveus.training.logistic import fit_logistic
from alveus.training.loop import Sitting
from alveus.views.demographics import Demographics
from alveus.views.maps import Map
from alveus.views.measures import Measures
from alveus.views.scans import Scans, View
from alveus.views.slices import Slices


@dataclass(frozen=True, kw_only=True)
class Regression(Method):
    takes: ClassVar[tuple[str, ...]] = EVERYTHING
    quick: ClassVar = True
    explainer: ClassVar = "pattern"

    standardise: bool = False  # give each feature, not just each view, the same variance

    @abstractmethod
    def mask(self, task: Task) -> np.ndarray:
        """Which values of a view are features."""

    def build(self, task: Task) -> torch.nn.Module:
        return VoxelLinear([self.mask(task).shape for _ in self.views(task)], len(task.classes))

    def fit(self, task: Task, train: Scans, validation: Scans, sitting: Sitting) -> Fit:
        return regress(
            task, train.joined(validation), self.views(task), self.mask(task), self.standardise, sitting
        )


@dataclass(frozen=True, kw_only=True)
class Linear(Regression):
    spacing: PositiveFloat = 4.0  # mm between the voxels of a volume
    smoothing: NonNegativeFloat = 4.0  # full width at half maximum, mm
    pixels: PositiveInt = 48  # along each side of a 2D image

    def views(self, task: Task) -> tuple[View, ...]:
        if task.modality == "image":
            return (Slices(size=(self.pixels, self.pixels)),)
        pair = (False, True) if task.paired else (False,)
        return tuple(Map(spacing=self.spacing, smoothing=self.smoothing, pet=pet) for pet in pair)

    def mask(self, task: Task) -> np.ndarray:
        if task.modality == "image":
            return np.ones((self.pixels, self.pixels, 1), bool)
        return np.asarray(template(self.spacing).mask.data > 0.5)


@dataclass(frozen=True, kw_only=True)
class Regions(Regression):
    takes: ClassVar = VOLUMES

    standardise: bool = True

    def views(self, task: Task) -> tuple[View, ...]:
        return (Measures(), Measures(pet=True)) if task.paired else (Measures(),)

    def mask(self, task: Task) -> np.ndarray:
        return np.ones((len(default_atlas().names), 1, 1), bool)


@dataclass(frozen=True, kw_only=True)
class AgeSex(Regression):
    standardise: bool = True

    def views(self, task: Task) -> tuple[View, ...]:
        return (Demographics(),)

    def mask(self, task: Task) -> np.ndarray:
        return np.ones((2, 1, 1), bool)


def regress(
    task: Task, scans: Scans, views: tuple[View, ...], mask: np.ndarray, standardise: bool, sitting: Sitting
) -> Fit:
    """Fit a VoxelLinear. `scans` can include the validation people: the strength has its own inner folds."""
    _, first, visit_of = np.unique(scans.rows["visit"], return_index=True, return_inverse=True)
    features = visit_means(scans, views, mask, visit_of)  # (visits, views, features)
    mean, scale = centre_and_scale(features, standardise)
    flat = features.reshape(len(first), -1)
    fitted = fit_logistic(flat, task.labels(scans)[first], scans.rows.iloc[first], sitting.seed[0])

    network = VoxelLinear([mask.shape] * len(views), len(task.classes))
    weights = fitted.weight.reshape(-1, *mean.shape) / scale
    state = network.state_dict()
    state["bias"][:] = torch.tensor(fitted.bias)
    for view in range(len(views)):
        state[f"parts.{view}.weight"].numpy()[:, mask] = weights[:, view]
        state[f"parts.{view}.mean"].numpy()[mask] = mean[view]
    return Fit(network, held_out=fitted.held_out[visit_of])


def visit_means(scans: Scans, views: tuple[View, ...], mask: np.ndarray, visit_of: np.ndarray) -> np.ndarray:
    """A visit's logit is the mean of its rows', which for a linear model is the logit of their mean."""
    counts = np.bincount(visit_of).astype(np.float32)
    means = np.zeros((len(counts), len(views), int(mask.sum())), np.float32)
    for position, visit in enumerate(visit_of):
        means[visit] += np.stack([array[mask] for array in scans.read(views, position)]) / counts[visit]
    return means


def centre_and_scale(features: np.ndarray, each: bool) -> tuple[np.ndarray, np.ndarray]:
    """In place, so that the variances sum to 1 and each view has an equal share. Missing values become 0."""
    known = np.maximum((~np.isnan(features)).sum(axis=0, dtype=np.float32), 1)
    mean = np.nansum(features, axis=0) / known
    features -= mean
    np.nan_to_num(features, copy=False)
    variance = np.einsum("nvf,nvf->vf", features, features) / known
    typical = variance.mean(axis=1, keepdims=True)
    variance = np.maximum(variance, 1e-4 * typical) if each else typical
    scale = np.sqrt(np.maximum(variance, 1e-12) * mean.size)
    features /= scale
    return mean, scale


METHODS = {
    "linear": Variant("Ridge logistic regression on gray-matter, PET or image voxels", Linear()),
    "linear-fine": Variant(
        "The same on finer, unsmoothed voxels of equal variance",
        Linear(spacing=3, smoothing=0, pixels=64, standardise=True),
    ),
    "linear-smooth": Variant(
        "The same on coarse, heavily smoothed voxels of equal variance",
        Linear(spacing=8, smoothing=12, pixels=16, standardise=True),
    ),
    "regions": Variant("Logistic regression on regional volumes or SUVR", Regions()),
    "age-sex": Variant("Logistic regression on age and sex: what the images must beat", AgeSex()),
}
