"""Whether a scan resembles those that a model was trained on. Of any other, its answer means nothing."""

from dataclasses import dataclass

import numpy as np

from alveus.methods.method import Task
from alveus.views.maps import Map
from alveus.views.scans import Scans, View
from alveus.views.slices import Slices

# Both are generous, so that another scanner or advanced disease is still within them.
TIMES_THE_MEDIAN = 2.5
TIMES_THE_FURTHEST = 1.5  # the furthest but for one in a hundred


def coarse_views(task: Task, pet: bool) -> tuple[View, ...]:
    if task.modality == "image":
        return (Slices(size=(16, 16)),)
    return (Map(spacing=8), Map(spacing=8, pet=True)) if pet else (Map(spacing=8),)


@dataclass(frozen=True)
class Familiarity:
    """The training scans' mean and spread at a coarse scale, and how far from the mean they lie."""

    mean: np.ndarray  # (views, values)
    spread: np.ndarray
    limit: np.ndarray  # (views,)

    @classmethod
    def of(cls, scans: Scans, views: tuple[View, ...]) -> "Familiarity":
        values = _values(scans, views)
        mean, variance = values.mean(axis=0), values.var(axis=0)
        spread = np.sqrt(variance + variance.mean(axis=1, keepdims=True) + 1e-12)  # steady with few scans
        median, furthest = np.percentile(_distance(values, mean, spread), [50, 99], axis=0)
        return cls(mean, spread, np.maximum(TIMES_THE_MEDIAN * median, TIMES_THE_FURTHEST * furthest))

    def knows(self, scans: Scans, views: tuple[View, ...]) -> np.ndarray:
        return np.all(_distance(_values(scans, views), self.mean, self.spread) <= self.limit, axis=1)


def _values(scans: Scans, views: tuple[View, ...]) -> np.ndarray:
    return np.array([[array.ravel() for array in scans.read(views, row)] for row in range(len(scans))])


def _distance(values: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt((((values - mean) / spread) ** 2).mean(axis=2)))
