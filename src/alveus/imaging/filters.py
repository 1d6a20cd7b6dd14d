"""Separable filters, as one matrix product per axis: on volumes of this size that beats convolution."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from alveus.imaging.volume import Volume

BAND_ROWS = 12
BANDED_VOXELS = 200_000  # from which skipping zeros pays


def blur(volume: Volume, sigma_mm: float | Sequence[float] | np.ndarray) -> Volume:
    """Gaussian smoothing, by one width or one per axis. A constant image stays constant up to its edges."""
    sigmas = np.asarray(sigma_mm) / volume.spacing
    matrices = [gaussian_matrix(size, sigma) for size, sigma in zip(volume.data.shape, sigmas, strict=True)]
    return volume.holding(along_axes(np.asarray(volume.data, np.float32), matrices))


@lru_cache(256)
def gaussian_matrix(size: int, sigma: float) -> np.ndarray:
    """(size, size) weights that smooth a line of voxels; `sigma` is in voxels."""
    distance = np.abs(np.arange(size)[:, None] - np.arange(size)) / max(sigma, 1e-3)
    weights = np.where(distance < 4, np.exp(-0.5 * np.minimum(distance, 4) ** 2), 0)  # no slow denormals
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def along_axes(data: Any, matrices: Sequence[Any]) -> Any:
    """Multiply each of the last three axes by its (new, old) matrix. Takes arrays or tensors."""
    first, second, third = matrices
    *batch, x, y, z = data.shape
    if is_growing := len(third) > z:  # that product cannot skip zeros, so it comes where the data are fewest
        data, z = data.reshape(-1, z) @ third.T, len(third)
    data = _product(first, data.reshape(-1, x, y * z))
    data = _product(second, data.reshape(-1, y, z))
    if not is_growing:
        data = data.reshape(-1, z) @ third.T
    return data.reshape(*batch, len(first), len(second), len(third))


def _product(matrix: Any, data: Any) -> Any:
    """`matrix @ data`. A filter's weights lie in a band, so a few rows at a time skip most of its zeros."""
    if not isinstance(data, np.ndarray) or data.size < BANDED_VOXELS:
        return matrix @ data
    result = np.zeros((len(data), len(matrix), data.shape[2]), np.result_type(matrix, data))
    for start in range(0, len(matrix), BAND_ROWS):
        rows = slice(start, start + BAND_ROWS)
        if len(used := np.flatnonzero(matrix[rows].any(axis=0))):
            band = slice(used[0], used[-1] + 1)
            np.matmul(matrix[rows, band], data[:, band], out=result[:, rows])
    return result
