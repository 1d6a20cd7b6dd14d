"""Compiled loops over fields, several times as fast as torch on a CPU. Arrays are contiguous float32."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit

BLOCK = 512  # points whose neighbours are found together, in vector instructions
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)  # as Python's numbers would widen the sums


def _kernel(function: Callable[..., Any]) -> Any:
    """Without fast math's other liberties, under which a NaN could pass a test of bounds."""
    compiled = njit(nogil=True, fastmath={"contract"}, error_model="numpy")(function)
    with suppress(RuntimeError):  # where nothing may be written, each process compiles it again
        compiled.enable_caching()
    return compiled


@_kernel
def _neighbours(
    places: Any, size: int, stride: int, nearest: bool, zeros: bool, at: Any, weights: Any
) -> None:
    """Along one axis, fill in (2, N) offsets and weights of the voxels on either side of each place."""
    last = np.float32(size - 1)
    least, most = (-ONE, last + ONE) if zeros else (ZERO, last)
    for n in range(len(places)):
        place = places[n] if places[n] > least else least
        place = place if place < most else most
        place = np.rint(place) if nearest else place
        below = np.floor(place)
        at[0, n] = np.int32(min(max(below, ZERO), last)) * stride
        at[1, n] = np.int32(min(below + ONE, last)) * stride
        weights[0, n] = ONE - (place - below) if (below >= ZERO) & (below <= last) else ZERO
        weights[1, n] = place - below if below < last else ZERO


@_kernel
def interpolate(image: np.ndarray, points: np.ndarray, nearest: bool, zeros: bool, out: np.ndarray) -> None:
    """Fill `out` (channels, N) with the values of an image (channels, X, Y, Z) at points (3, N)."""
    sizes, strides = image.shape[1:], (image.shape[2] * image.shape[3], image.shape[3], 1)
    at, weights = np.empty((3, 2, BLOCK), np.uint32), np.empty((3, 2, BLOCK), np.float32)
    x, y, z, u, v, w = at[0], at[1], at[2], weights[0], weights[1], weights[2]
    for start in range(0, points.shape[1], BLOCK):
        for axis in range(3):
            places = points[axis, start : start + BLOCK]
            _neighbours(places, sizes[axis], strides[axis], nearest, zeros, at[axis], weights[axis])
        for channel in range(len(image)):
            voxels, values = image[channel].ravel(), out[channel, start : start + BLOCK]
            for n in range(len(values)):
                value = ZERO
                for i in range(2):
                    for j in range(2):
                        row = x[i, n] + y[j, n]
                        along_z = w[0, n] * voxels[row + z[0, n]] + w[1, n] * voxels[row + z[1, n]]
                        value += u[i, n] * v[j, n] * along_z
                values[n] = value


@_kernel
def _slopes(line: np.ndarray, at: int, steps: tuple[int, int, int], scale: Any) -> tuple[Any, Any, Any]:
    return (
        scale * (line[np.uint64(at + steps[0])] - line[np.uint64(at - steps[0])]),
        scale * (line[np.uint64(at + steps[1])] - line[np.uint64(at - steps[1])]),
        scale * (line[np.uint64(at + steps[2])] - line[np.uint64(at - steps[2])]),
    )


@_kernel
def determinants(field: np.ndarray, spacing: float, out: np.ndarray) -> None:
    """Fill `out` (X, Y, Z) with the Jacobians of displacements (3, X, Y, Z). An axis's ends have no slope."""
    width, depth, height = out.shape
    first, second, third = field[0].ravel(), field[1].ravel(), field[2].ravel()
    scale = HALF / np.float32(spacing)
    for x in range(width):
        for y in range(depth):
            for z in range(height):
                at = (x * depth + y) * height + z
                steps = (
                    depth * height * (0 < x < width - 1),
                    height * (0 < y < depth - 1),
                    int(0 < z < height - 1),
                )
                a, b, c = _slopes(first, at, steps, scale)
                d, e, f = _slopes(second, at, steps, scale)
                g, h, i = _slopes(third, at, steps, scale)
                a, e, i = a + ONE, e + ONE, i + ONE
                out[x, y, z] = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
