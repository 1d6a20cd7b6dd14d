"""Quaternion non-local means for 2D pictures (Khan et al., 2024, equations 1 and 2)."""

import numpy as np
from scipy.ndimage import uniform_filter

PATCH = 5  # pixels along each side
STRENGTH = 1.5  # the paper's h: two noisy copies of one patch then weigh about 0.4
SIGMAS_PER_MEDIAN = 1.4826  # of a Gaussian's magnitude


def quaternion_means(
    picture: np.ndarray, noise: float, reach: int = 5, votes: np.ndarray | float = 1.0
) -> np.ndarray:
    """Each pixel as a mean of those within `reach`, weighted by how alike the patches around them are.

    `picture` is (channels, rows, columns). Three channels are a pure quaternion, whose squared length gives
    the distance, so all share their weights. A gray picture repeated three times gives just what its one
    channel gives, which is ordinary non-local means. `votes` scales each value's say in the means.
    """
    _, rows, columns = picture.shape
    edge = PATCH // 2
    margins = [(0, 0), *[(reach + edge, reach + edge)] * 2]
    values = np.pad(picture.astype(np.float32), margins, "reflect")
    votes = np.pad(np.broadcast_to(np.float32(votes), picture.shape), margins, "reflect")
    scale = np.float32(1 / max(STRENGTH * noise, 1e-9) ** 2)

    def shifted(array: np.ndarray, down: int, across: int) -> np.ndarray:
        return array[:, down : down + rows + 2 * edge, across : across + columns + 2 * edge]

    here = shifted(values, reach, reach)
    total, weight = np.zeros_like(here), np.zeros_like(here)
    for offset in np.ndindex(2 * reach + 1, 2 * reach + 1):
        there = shifted(values, *offset)
        distance = uniform_filter(np.square(here - there).mean(axis=0), PATCH)
        say = np.exp(-np.clip(distance * scale, 0, 50)) * shifted(votes, *offset)
        total += say * there
        weight += say
    return (total / weight)[:, edge:-edge, edge:-edge]


def estimate_noise(picture: np.ndarray) -> float:
    """The standard deviation of white noise, from the finest detail of a gray picture's bright part."""
    detail = np.diff(np.diff(picture, axis=0), axis=1) / 2
    bright = picture[1:, 1:] > picture.mean()
    return float(SIGMAS_PER_MEDIAN * np.median(np.abs(detail[bright]))) if bright.any() else 0.0
