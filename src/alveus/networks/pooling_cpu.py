"""Batch norm, ReLU and max pooling by two, in one pass over a map on a CPU.

The norm and the ReLU keep the order of each channel's values, or reverse it. So the map is pooled first,
while its statistics are summed, and only what is left of it is normalised.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from alveus.networks.kernels import batch_statistics, kernel, on_threads

BITS = {torch.bfloat16: (torch.int16, 16), torch.float32: (torch.int32, 0)}  # numba has no bf16
PLACE = 7  # a pooled value's lowest three bits say where in its cell it was
PER_VALUE = 3e-10  # rough seconds


def norm_relu_pool(x: Tensor, norm: Any) -> Tensor:
    """For a 2D or 3D map whose sides are even. It has no second derivative."""
    last, channels = x.movedim(1, -1).contiguous(), x.shape[1]
    rows = last.view(-1, 2 if x.ndim == 5 else 1, *last.shape[-3:-2], last.shape[-2] * channels)
    signs = torch.where(norm.weight < 0, -1.0, 1.0)
    pooled, sums = _Pool.apply(rows, signs)
    mean, inverse_spread = batch_statistics(norm, sums, x.numel() // channels)
    scale, cells = norm.weight * inverse_spread, x.shape[-1] // 2
    y = torch.addcmul((norm.bias - mean * scale).repeat(cells), pooled, scale.repeat(cells))
    halves = (side // 2 for side in x.shape[2:])
    return y.to(x.dtype).relu_().view(len(x), *halves, channels).movedim(-1, 1)


class _Pool(torch.autograd.Function):
    """From (slabs, 1 or 2 planes, rows, columns x channels): each cell's largest value, or smallest where
    the channel's sign is negative; and each channel's sum and sum of squares."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, signs: Tensor) -> tuple[Tensor, Tensor]:
        (kind, shift), (slabs, _, rows, length) = BITS[x.dtype], x.shape
        pooled, sums = torch.empty(slabs, rows // 2, length // 2), torch.zeros(slabs, 2, length)
        arrays = [each.numpy() for each in (x.detach().view(kind), signs, pooled, sums)]
        on_threads(_pool, slabs, shift, *arrays, seconds=PER_VALUE * x.numel())
        pooled[~sums[:, 0].sum(1).isfinite()] = torch.nan  # such a value must not be pooled away
        ctx.save_for_backward(x, pooled)
        return pooled, sums.double().sum(0).view(2, -1, len(signs)).sum(1).T

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dpooled: Tensor, dsums: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        x, pooled = (each.detach() for each in ctx.saved_tensors)
        (kind, shift), dx = BITS[x.dtype], torch.empty_like(x)
        line = dsums.T.float().repeat(1, x.shape[-1] // len(dsums))
        tensors = (x.view(kind), pooled.view(torch.int32), dpooled.contiguous(), line, dx.view(kind))
        arrays = [each.numpy() for each in tensors]
        on_threads(_unpool, len(x), shift, len(dsums), *arrays, seconds=PER_VALUE * x.numel())
        return dx, None


@kernel
def _pool(slabs: Any, shift: int, x: Any, signs: Any, pooled: Any, sums: Any) -> None:
    length, channels = x.shape[3], len(signs)
    sign, side = np.empty(length, np.float32), np.empty(length, np.int32)
    for at in range(length):
        sign[at], side[at] = signs[at % channels], at // channels % 2
    best, left = np.empty(length, np.float32), np.flatnonzero(side == 0).astype(np.uint32)
    for slab in slabs:
        total, squares = sums[slab, 0], sums[slab, 1]
        for row in range(pooled.shape[1]):
            best[:] = np.finfo(np.float32).min
            for line in range(2 * x.shape[1]):
                values = x[slab, line // 2, 2 * row + line % 2]
                for at in range(length):
                    value = np.int32(values[at] << shift).view(np.float32)
                    total[at] += value
                    squares[at] += value * value
                    marked = np.int32(np.float32(value).view(np.int32) & ~PLACE | 2 * line | side[at])
                    best[at] = max(best[at], sign[at] * marked.view(np.float32))
            out = pooled[slab, row]
            for at in range(len(out)):
                out[at] = sign[left[at]] * max(best[left[at]], best[left[at] + np.uint32(channels)])


@kernel
def _unpool(
    slabs: Any, shift: int, channels: int, x: Any, pooled: Any, dpooled: Any, line: Any, dx: Any
) -> None:
    length, half = x.shape[3], np.int32((1 << shift) >> 1)
    left = np.flatnonzero(np.arange(length) // channels % 2 == 0)
    constant, slope, direct = line[0], 2 * line[1], np.zeros((4, length), np.float32)
    for slab in slabs:
        for row in range(pooled.shape[1]):
            for at in range(length // 2):
                place = pooled[slab, row, at] & PLACE
                direct[place >> 1, left[at] + (place & 1) * channels] = dpooled[slab, row, at]
            for each in range(2 * x.shape[1]):
                plane, within = each // 2, 2 * row + each % 2
                values, out, own = x[slab, plane, within], dx[slab, plane, within], direct[each]
                for at in range(length):
                    value = np.int32(values[at] << shift).view(np.float32)
                    gradient = np.float32(own[at] + constant[at] + slope[at] * value)
                    out[at], own[at] = np.int32(gradient.view(np.int32) + half) >> shift, 0
