"""An inverted bottleneck on a CPU, where the cost is in passing over its wide maps, not in arithmetic.

The 1x1 convolutions are matrix products, and the second norm is folded into the last of them. All that lies
between (bias, ReLU, norm, depthwise 3x3, ReLU) is done to one plane at a time, while that is in the cache.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from alveus.networks.kernels import batch_statistics, kernel, on_threads

ZERO = np.float32(0)


@torch.autocast("cpu", enabled=False)
def fused_path(
    x: Tensor, expand: Any, first: nn.BatchNorm2d, depthwise: Any, second: nn.BatchNorm2d, project: Any
) -> Tensor:
    """project(second(relu(depthwise(first(relu(expand(x))))))), for a `project` without a bias."""
    batch, _, rows, columns = x.shape
    wide = torch.bmm(expand.weight.flatten(1).expand(batch, -1, -1), x.float().contiguous().flatten(2))
    parameters = (expand.bias, first.weight, first.bias, depthwise.weight, depthwise.bias)
    wide, sums = _Middle.apply(wide.unflatten(2, (rows, columns)), *parameters, first)
    mean, inverse_spread = batch_statistics(second, sums, batch * rows * columns)
    weight = project.weight.flatten(1)
    scale = second.weight * inverse_spread
    bias = weight @ (second.bias - mean * scale)
    narrow = torch.bmm((weight * scale).expand(batch, -1, -1), wide.flatten(2))
    return (narrow + bias[:, None]).unflatten(2, (rows, columns))


class _Middle(torch.autograd.Function):
    """relu(depthwise(norm(relu(x + bias)))), with each channel's sum and sum of squares."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor, *parameters: Any) -> tuple[Tensor, Tensor]:
        gain, offset, taps, last_bias, norm = parameters
        sums = _over_planes(_sum_rectified, x, bias) if norm.training else x
        mean, inverse_spread = batch_statistics(norm, sums, x[:, 0].numel())
        scale = gain * inverse_spread
        front, taps = torch.stack([bias, scale, offset - mean * scale], dim=1), taps.flatten(1)
        y = torch.empty_like(x)
        sums = _over_planes(_convolve, x, front, taps, last_bias, y)
        ctx.save_for_backward(x, y, front, taps, mean, inverse_spread)
        return y, sums[:, :2]

    @staticmethod
    def backward(ctx: Any, dy: Tensor, dsums: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, y, front, taps, mean, inverse_spread = ctx.saved_tensors
        dx = torch.empty_like(x)  # first the gradient of the norm's output
        sums = _over_planes(_convolve_back, x, y, dy, dsums.float(), front, taps, dx)
        dtaps, dlast_bias, doffset = sums[:, :9], sums[:, 9], sums[:, 10]
        dgain = (sums[:, 11] - mean * doffset) * inverse_spread
        # The batch's own mean and variance add a term that is linear in the norm's input.
        share = front[:, 1] / x[:, 0].numel()
        slope = -share * dgain * inverse_spread
        line = torch.stack([slope, -share * doffset - slope * mean], dim=1).float()
        dbias = _over_planes(_rectify_back, x, front, line, dx)[:, 0]
        small = (dbias, dgain, doffset, dtaps.reshape(-1, 1, 3, 3), dlast_bias)
        return dx, *(gradient.float().contiguous() for gradient in small), None


def _over_planes(work: Callable[..., None], x: Tensor, *others: Tensor) -> Tensor:
    """Share the channels among torch's threads. Gives the sums that `work` keeps for each channel."""
    arrays = [tensor.detach().contiguous().numpy() for tensor in (x, *others)]
    sums = np.zeros((x.shape[1], 12))
    on_threads(work, x.shape[1], sums, *arrays)
    return torch.from_numpy(sums)


@kernel
def _sum_rectified(channels: Any, sums: Any, x: Any, bias: Any) -> None:
    for c in channels:
        for plane in range(len(x)):
            for i in range(x.shape[2]):
                total = squares = ZERO
                for j in range(x.shape[3]):
                    value = max(x[plane, c, i, j] + bias[c], ZERO)
                    total += value
                    squares += value * value
                sums[c, 0] += total
                sums[c, 1] += squares


@kernel
def _normalise(plane: Any, front: Any, padded: Any) -> None:
    bias, scale, shift = front[0], front[1], front[2]
    for i in range(plane.shape[0]):
        for j in range(plane.shape[1]):
            padded[i + 1, j + 1] = max(plane[i, j] + bias, ZERO) * scale + shift


@kernel
def _stencil(padded: Any, taps: Any, out: Any) -> None:
    a, b, c, d, e, f, g, h, k = taps
    for i in range(out.shape[0]):
        above, level, below, row = padded[i], padded[i + 1], padded[i + 2], out[i]
        for j in range(len(row)):
            row[j] = (
                (a * above[j] + b * above[j + 1] + c * above[j + 2])
                + (d * level[j] + e * level[j + 1] + f * level[j + 2])
                + (g * below[j] + h * below[j + 1] + k * below[j + 2])
            )


@kernel
def _convolve(channels: Any, sums: Any, x: Any, front: Any, taps: Any, bias: Any, y: Any) -> None:
    padded = np.zeros((x.shape[2] + 2, x.shape[3] + 2), np.float32)
    for c in channels:
        for plane in range(len(x)):
            _normalise(x[plane, c], front[c], padded)
            _stencil(padded, taps[c], y[plane, c])
            for i in range(x.shape[2]):
                row, shift, total, squares = y[plane, c, i], bias[c], ZERO, ZERO
                for j in range(len(row)):
                    row[j] = value = max(row[j] + shift, ZERO)
                    total += value
                    squares += value * value
                sums[c, 0] += total
                sums[c, 1] += squares


@kernel
def _convolve_back(
    channels: Any, sums: Any, x: Any, y: Any, dy: Any, dsums: Any, front: Any, taps: Any, dx: Any
) -> None:
    """Sums: the gradients of the nine taps and the bias; then dx, and dx times the norm's input."""
    rows, columns = x.shape[2:]
    padded = np.zeros((rows + 2, columns + 2), np.float32)
    gradient = np.zeros_like(padded)
    flat, start, stop = padded.ravel(), columns + 3, padded.size - columns - 3
    inner = gradient.ravel()[start:stop]
    for c in channels:
        constant, slope, bias, flipped = (
            dsums[c, 0],
            dsums[c, 1] + dsums[c, 1],
            front[c, 0],
            taps[c, ::-1].copy(),
        )
        for plane in range(len(x)):
            for i in range(rows):
                for j in range(columns):
                    value = y[plane, c, i, j]
                    passed = dy[plane, c, i, j] + constant + slope * value
                    gradient[i + 1, j + 1] = passed if value > 0 else ZERO
            _normalise(x[plane, c], front[c], padded)
            for row in range(3):
                shifted = flat[row * (columns + 2) :]
                left = middle = right = total = ZERO
                for j in range(len(inner)):
                    left += inner[j] * shifted[j]
                    middle += inner[j] * shifted[j + 1]
                    right += inner[j] * shifted[j + 2]
                    total += inner[j]
                sums[c, 3 * row] += left
                sums[c, 3 * row + 1] += middle
                sums[c, 3 * row + 2] += right
            sums[c, 9] += total
            _stencil(gradient, flipped, dx[plane, c])
            for i in range(rows):
                total = product = ZERO
                for j in range(columns):
                    total += dx[plane, c, i, j]
                    product += dx[plane, c, i, j] * max(x[plane, c, i, j] + bias, ZERO)
                sums[c, 10] += total
                sums[c, 11] += product


@kernel
def _rectify_back(channels: Any, sums: Any, x: Any, front: Any, line: Any, dx: Any) -> None:
    for c in channels:
        bias, scale, slope, constant = front[c, 0], front[c, 1], line[c, 0], line[c, 1]
        for plane in range(len(x)):
            for i in range(x.shape[2]):
                inputs, row, total = x[plane, c, i], dx[plane, c, i], ZERO
                for j in range(len(row)):
                    value = inputs[j] + bias
                    passed = scale * row[j] + slope * value + constant
                    row[j] = passed = passed if value > 0 else ZERO
                    total += passed
                sums[c, 0] += total
