"""Trilinear resampling of a batch of volumes on a CPU, several times quicker than `grid_sample`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from alveus.networks.kernels import kernel, on_threads

PER_VOXEL = 3e-9  # rough seconds


def resampled(volumes: Tensor, to_index: Tensor, shifts: Tensor | None) -> Tensor:
    """Voxel v takes the value at `to_index @ v + shifts[v]`: (batch, 3, 4) and (batch, 3, X, Y, Z)."""
    result = torch.empty(volumes.shape)
    shifts = torch.empty(0, 0, 0, 0, 0) if shifts is None else shifts
    tensors = (pad(volumes, (1, 2) * 3), to_index, shifts, result)
    arrays = [each.float().contiguous().numpy() for each in tensors]
    on_threads(_resample, len(volumes), *arrays, seconds=PER_VOXEL * result.numel())
    return result.to(volumes.dtype)


@kernel
def _resample(examples: Any, padded: Any, to_index: Any, shifts: Any, result: Any) -> None:
    """A line at a time: first all its places, in loops that the compiler can vectorise, then their values."""
    shape, one = result.shape[1:], np.uint32(1)
    strides = np.uint32(padded.shape[2] * padded.shape[3]), np.uint32(padded.shape[3]), one
    starts, parts = np.empty(shape[2], np.uint32), np.empty((3, shape[2]), np.float32)
    steps, line = np.arange(shape[2]).astype(np.float32), np.empty(shape[2], np.float32)
    for example in examples:
        values, affine = padded[example].ravel(), to_index[example]
        for i, j in np.ndindex(shape[0], shape[1]):
            starts[:] = 0
            for axis in range(3):
                first = np.float32(affine[axis, 0] * i + affine[axis, 1] * j + affine[axis, 3] + 1)
                step, last, stride = affine[axis, 2], np.float32(shape[axis] + 1), strides[axis]
                for k in range(len(line)):
                    line[k] = shifts[example, axis, i, j, k] if len(shifts) else 0
                for k in range(len(line)):
                    place = min(max(first + step * steps[k] + line[k], np.float32(0)), last)
                    parts[axis, k] = place - np.floor(place)
                    starts[k] += np.uint32(np.int32(place)) * stride
            for k in range(len(line)):
                at, y, z = starts[k], parts[1, k], parts[2, k]
                near, far = (
                    _planar(values, at, strides[1], y, z),
                    _planar(values, at + strides[0], strides[1], y, z),
                )
                result[example, i, j, k] = near + parts[0, k] * (far - near)


@kernel
def _planar(values: Any, at: Any, stride: Any, y: Any, z: Any) -> Any:
    one = np.uint32(1)
    near = values[at] + z * (values[at + one] - values[at])
    far = values[at + stride] + z * (values[at + stride + one] - values[at + stride])
    return near + y * (far - near)
