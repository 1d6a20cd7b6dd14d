"""Batch norm, ReLU and max pooling by two, in one pass over a map on a CPU.

The norm and the ReLU keep the order of each channel's values, or reverse it. So the map is pooled first,
while its statistics are summed, and only what is left of it is normalised.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from alveus.networks.kernels import kernel, on_threads
from alveus.networks.narrow_norm import follow_batch

BITS = {torch.bfloat16: (torch.int16, 16), torch.float32: (torch.int32, 0)}  # numba has no bf16
PLACE = 7  # a pooled value's lowest three bits say where in its cell it was
PER_VALUE = 3e-10  # rough seconds


def norm_relu_pool(x: Tensor, norm: Any) -> Tensor:
    """For a 2D or 3D map whose sides are even. It has a first derivative, if the norm is in training."""
    return _NormReluPool.apply(x, norm.weight, norm.bias, norm).movedim(-1, 1)


class _NormReluPool(torch.autograd.Function):
    """Its result has the channels last. The small sums are NumPy's, whose calls cost less than torch's."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        x, (kind, shift), gain = x.movedim(1, -1).contiguous(), BITS[x.dtype], weight.detach().numpy()
        slabs, _, rows, length = (values := _slabs(x, kind)).shape
        pooled = np.empty((slabs, rows // 2, length // 2), np.float32)
        sums, signs = np.zeros((slabs, 2, length), np.float32), np.copysign(np.float32(1), gain)
        on_threads(_pool, slabs, shift, values, signs, pooled, sums, seconds=PER_VALUE * x.numel())
        if norm.training:
            mean, square = _by_channel(sums, len(gain)) / (count := x.numel() // len(gain))
            variance = np.maximum(square - mean**2, 0)
            follow_batch(norm, _tensor(mean), _tensor(variance), count)
        else:
            mean, variance = norm.running_mean.numpy(), norm.running_var.numpy()
        inverse_spread = 1 / np.sqrt(variance + norm.eps)
        scale = gain * inverse_spread
        line = _line(bias.detach().numpy() - mean * scale, scale, x.shape[-2] // 2)
        y = x.new_empty(len(x), *(side // 2 for side in x.shape[1:-1]), len(gain))
        _rectify(shift, pooled, line, y.view(kind).numpy().reshape(pooled.shape))
        if not np.isfinite(sums).all():  # such a value must not be pooled away
            y[... if norm.training else ~x.flatten(1).isfinite().all(1)] = torch.nan
        ctx.save_for_backward(x)
        ctx.kept = pooled, line, mean, inverse_spread, scale
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (x,), (pooled, line, mean, inverse_spread, scale) = ctx.saved_tensors, ctx.kept
        (kind, shift), dx, channels = BITS[x.dtype], torch.empty_like(x), len(mean)
        bits = dy.contiguous().view(kind).numpy().reshape(pooled.shape)
        direct, sums = np.empty_like(pooled), np.zeros((len(pooled), *line.shape), np.float32)
        _pass_back(shift, bits, pooled, line, direct, sums)
        of_bias, of_scale = _by_channel(sums, channels)
        of_weight = (of_scale - mean * of_bias) * inverse_spread
        # Through the mean and the variance, each value's gradient is a line in that value.
        share = -scale * channels / x.numel()
        slope = share * of_weight * inverse_spread
        indirect = _line(share * of_bias - slope * mean, slope, x.shape[-2])
        arrays = (_slabs(x, kind), pooled.view(np.int32), direct, indirect, _slabs(dx, kind))
        on_threads(_unpool, len(pooled), shift, channels, *arrays, seconds=PER_VALUE * x.numel())
        return dx.movedim(-1, 1), _tensor(of_weight), _tensor(of_bias), None


def _slabs(x: Tensor, kind: torch.dtype) -> np.ndarray:
    """The bits of a map whose channels are last, as (slabs, 1 or 2 planes, rows, columns x channels)."""
    return x.detach().view(kind).numpy().reshape(-1, x.ndim - 3, x.shape[-3], x.shape[-2] * x.shape[-1])


def _by_channel(sums: np.ndarray, channels: int) -> np.ndarray:
    return np.asarray(sums.sum(0, np.float64).reshape(2, -1, channels).sum(1))


def _line(offset: np.ndarray, slope: np.ndarray, columns: int) -> np.ndarray:
    """(2, columns x channels), from each channel's."""
    return np.tile(np.array([offset, slope], np.float32), columns)


def _tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))


@kernel
def _widened(bits: Any, shift: int) -> Any:
    return np.int32(bits << (shift & 31)).view(np.float32)  # the mask lets the compiler work in 32 bits


@kernel
def _narrowed(value: Any, shift: int) -> Any:
    return np.uint32(np.float32(value).view(np.int32) + ((1 << shift) >> 1)) >> (shift & 31)


@kernel
def _pool(slabs: Any, shift: int, x: Any, signs: Any, pooled: Any, sums: Any) -> None:
    """Each cell's largest value, or smallest where the sign is negative; and sums of values and squares."""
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
                    value = _widened(values[at], shift)
                    total[at] += value
                    squares[at] += value * value
                    marked = np.int32(np.float32(value).view(np.int32) & ~PLACE | 2 * line | side[at])
                    best[at] = max(best[at], sign[at] * marked.view(np.float32))
            out = pooled[slab, row]
            for at in range(len(out)):
                out[at] = sign[left[at]] * max(best[left[at]], best[left[at] + np.uint32(channels)])


@kernel
def _rectify(shift: int, pooled: Any, line: Any, y: Any) -> None:
    offset, scale = line[0], line[1]
    for slab, row in np.ndindex(pooled.shape[:2]):
        values, out = pooled[slab, row], y[slab, row]
        for at in range(len(out)):
            out[at] = _narrowed(max(offset[at] + scale[at] * values[at], np.float32(0)), shift)


@kernel
def _pass_back(shift: int, dy: Any, pooled: Any, line: Any, direct: Any, sums: Any) -> None:
    """The gradients of `_rectify`: of the pooled values, and in `sums` of the line."""
    offset, scale = line[0], line[1]
    for slab, row in np.ndindex(pooled.shape[:2]):
        values, given, out = pooled[slab, row], dy[slab, row], direct[slab, row]
        of_offset, of_scale = sums[slab, 0], sums[slab, 1]
        for at in range(len(out)):
            is_open = offset[at] + scale[at] * values[at] > 0
            gradient = _widened(given[at], shift) * np.float32(is_open)
            out[at] = gradient * scale[at]
            of_offset[at] += gradient
            of_scale[at] += gradient * values[at]


@kernel
def _unpool(
    slabs: Any, shift: int, channels: int, x: Any, pooled: Any, dpooled: Any, line: Any, dx: Any
) -> None:
    length = x.shape[3]
    left = np.flatnonzero(np.arange(length) // channels % 2 == 0)
    constant, slope, direct = line[0], line[1], np.zeros((4, length), np.float32)
    for slab in slabs:
        for row in range(pooled.shape[1]):
            for at in range(length // 2):
                place = pooled[slab, row, at] & PLACE
                direct[place >> 1, left[at] + (place & 1) * channels] = dpooled[slab, row, at]
            for each in range(2 * x.shape[1]):
                plane, within = each // 2, 2 * row + each % 2
                values, out, own = x[slab, plane, within], dx[slab, plane, within], direct[each]
                for at in range(length):
                    value = _widened(values[at], shift)
                    gradient = np.float32(own[at] + constant[at] + slope[at] * value)
                    out[at], own[at] = _narrowed(gradient, shift), 0
