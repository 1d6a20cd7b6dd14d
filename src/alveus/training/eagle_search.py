"""Bald eagle search (Alsattar et al., 2020) for the better half of a set of features."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt
from scipy.linalg import cho_factor, cho_solve

RIDGE = 1.0  # for standardised features, and weights that sum to 1
CYCLES = 1.5  # how far a spiral's radius strays from its angle


@dataclass(frozen=True, kw_only=True)
class EagleSearch:
    """An eagle is a score in [0, 1] for each feature, and stands for the half that it scores highest."""

    eagles: Annotated[int, Field(ge=2)] = 20
    rounds: PositiveInt = 30
    angles: tuple[float, float] = (45.0, 270.0)  # degrees, between which places on the spiral are drawn

    def best_half(
        self, error: Callable[[np.ndarray], float], count: int, random: np.random.Generator
    ) -> np.ndarray:
        """Which of `count` features to keep. `error` takes such a choice."""
        flock = random.random((self.eagles, count))
        errors = np.array([error(top_half(eagle)) for eagle in flock])
        for _ in range(self.rounds):
            for move in (self._select, self._search, self._swoop):
                moved = move(flock, flock[errors.argmin()], random).clip(0, 1)
                moved += 1e-6 * flock  # or the order of the features would settle ties at the bounds
                new_errors = np.array([error(top_half(eagle)) for eagle in moved])
                better = new_errors < errors
                flock[better], errors[better] = moved[better], new_errors[better]
        return top_half(flock[errors.argmin()])

    def _select(self, flock: np.ndarray, best: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return best + 2 * random.random(flock.shape) * (flock.mean(axis=0) - flock)

    def _search(self, flock: np.ndarray, best: np.ndarray, random: np.random.Generator) -> np.ndarray:
        angle = self._angles(random)
        radius = angle + CYCLES * random.random(angle.shape)
        x, y = _within_one(radius * np.sin(angle)), _within_one(radius * np.cos(angle))
        return flock + y * (flock - np.roll(flock, 1, axis=0)) + x * (flock - flock.mean(axis=0))

    def _swoop(self, flock: np.ndarray, best: np.ndarray, random: np.random.Generator) -> np.ndarray:
        angle = self._angles(random)
        x, y = _within_one(angle * np.sinh(angle)), _within_one(angle * np.cosh(angle))
        return (
            random.random(flock.shape) * best + x * (flock - 2 * flock.mean(axis=0)) + y * (flock - 2 * best)
        )

    def _angles(self, random: np.random.Generator) -> np.ndarray:
        low, high = np.radians(self.angles)
        return low + (high - low) * random.random((self.eagles, 1))


def top_half(scores: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-scores, kind="stable")[: len(scores) // 2])


def _within_one(values: np.ndarray) -> np.ndarray:
    return values / max(np.abs(values).max(), 1e-12)


@dataclass(frozen=True)
class Examples:
    features: np.ndarray  # (examples, features)
    labels: np.ndarray
    weights: np.ndarray

    def joined(self, other: "Examples") -> "Examples":
        return Examples(*(np.concatenate(pair) for pair in zip(astuple(self), astuple(other), strict=True)))

    def standard(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mean and spread. The rounding errors of one that hardly varies are not blown up."""
        mean = self.features.mean(axis=0)
        return mean, np.sqrt(self.features.var(axis=0) + 1e-4 * mean**2 + 1e-12)


def ridge_error(train: Examples, validation: Examples) -> Callable[[np.ndarray], float]:
    """The squared error on `validation` of a ridge classifier that is given only some of the features.

    Unlike a count of mistakes, it tells two choices apart even on a few people.
    """
    mean, spread = np.average(train.features, axis=0, weights=train.weights), train.standard()[1]
    seen, unseen = ((part.features - mean) / spread for part in (train, validation))
    targets = np.eye(train.labels.max() + 1) - 1 / (train.labels.max() + 1)
    weighted = seen.T * (train.weights / train.weights.sum())
    gram, moments = weighted @ seen + RIDGE * np.eye(len(mean)), weighted @ targets[train.labels]

    def error(chosen: np.ndarray) -> float:
        factor = cho_factor(gram.take(chosen, axis=0).take(chosen, axis=1), check_finite=False)
        weight = np.zeros_like(moments)
        weight[chosen] = cho_solve(factor, moments[chosen], check_finite=False)
        misses = ((unseen @ weight - targets[validation.labels]) ** 2).sum(axis=1)
        return float(np.average(misses, weights=validation.weights))

    return error
