"""Batch norm over a few channels, which torch trains slowly on a CPU when they are last in memory.

They do not fill a vector register. So several neighbouring places are laid side by side, as more channels.
"""

from math import gcd
from typing import Any

import torch
from torch import Tensor, nn

WIDE = 64  # channels, which fill any register


class _NarrowNorm(nn.modules.batchnorm._BatchNorm):
    def forward(self, x: Any) -> Tensor:
        is_usual = self.training and self.affine and self.track_running_stats and self.momentum is not None
        if not (is_usual and x.is_cpu and 2 * self.num_features < WIDE and x.movedim(1, -1).is_contiguous()):
            return super().forward(x)
        self._check_input_dim(x)
        last, count = x.movedim(1, -1), x.numel() // self.num_features
        wide = last.view(-1, gcd(count, WIDE) * self.num_features)
        mean, variance = _statistics(wide.detach(), self.num_features)
        follow_batch(self, mean, variance, count)
        normed = _Normalise.apply(wide, self.weight, self.bias, mean, variance, self.eps)
        return normed.view(last.shape).movedim(-1, 1)


class BatchNorm2d(_NarrowNorm, nn.BatchNorm2d):
    pass


class BatchNorm3d(_NarrowNorm, nn.BatchNorm3d):
    pass


def _statistics(wide: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    unused = torch.zeros(2, wide.shape[1])  # running statistics, which give the results their type
    found = torch.batch_norm_update_stats(wide, unused[0], unused[1], 0)
    means, variances = (each.view(-1, channels) for each in found)
    return means.mean(0), variances.mean(0) + means.var(0, correction=0)


@torch.no_grad()
def follow_batch(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """Move a norm's running statistics towards those of a batch of `count` values, as torch would."""
    norm.num_batches_tracked += 1
    share = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean, share)
    norm.running_var.lerp_(variance * count / (count - 1), share)


class _Normalise(torch.autograd.Function):
    """By the batch's own mean and variance, whose part in the gradient is linear in the input."""

    @staticmethod
    def forward(ctx: Any, wide: Tensor, *others: Any) -> Tensor:
        *vectors, ctx.epsilon = others
        ctx.places = wide.shape[1] // len(vectors[0])
        gain, offset, mean, variance = (each.repeat(ctx.places) for each in vectors)
        ctx.save_for_backward(wide, gain, mean, variance)
        return torch.batch_norm(wide, gain, offset, mean, variance, False, 0, ctx.epsilon, False)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        wide, gain, mean, variance = ctx.saved_tensors
        direct, *sums = torch.ops.aten.native_batch_norm_backward(
            gradient.contiguous(), wide, gain, mean, variance, None, None, False, ctx.epsilon, [True] * 3
        )
        of_gain, of_offset = (each.view(ctx.places, -1).sum(0) for each in sums)
        share = -gain * (variance + ctx.epsilon).rsqrt() / (len(wide) * ctx.places)
        slope, constant = (share * each.repeat(ctx.places) for each in (of_gain, of_offset))
        indirect = torch.batch_norm(wide, slope, constant, mean, variance, False, 0, ctx.epsilon, False)
        return direct.add_(indirect), of_gain, of_offset, None, None, None
