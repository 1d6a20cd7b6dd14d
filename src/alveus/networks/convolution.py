"""torch's convolutions, taking a quicker way on a CPU for the shapes on which torch is slow there.

They hold the same weights and give the same results, to rounding. Elsewhere, and in export, they are torch's.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv3d, linear, pad

from alveus.networks.winograd import winograd_conv

MANY_CHANNELS = 16  # which fill a vector register, and from which Winograd's transforms pay


class Conv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if _on_cpu(x) and _is_pointwise(self):
            return _pointwise(self, x)
        if _on_cpu(x) and self.training and self._is_wide_stem() and _is_fp32(x) and not x.requires_grad:
            return winograd_conv(x, self.weight)
        return super().forward(x)

    def _is_wide_stem(self) -> bool:
        is_stem = (self.kernel_size, self.stride, self.padding) == ((7, 7), (2, 2), (3, 3))
        return is_stem and _is_dense(self) and self.bias is None and self.in_channels >= MANY_CHANNELS


class Conv3d(nn.Conv3d):
    def forward(self, x: Tensor) -> Tensor:
        if _on_cpu(x) and _is_pointwise(self):
            return _pointwise(self, x)
        if _on_cpu(x) and self.in_channels == 1 and self.kernel_size == self.stride and _is_unpadded(self):
            return _patches(self, x)
        if _on_cpu(x) and self._is_narrow_stem() and x.ndim == 5 and x.shape[-1] % 2 == 0:
            return _in_pairs(self, x)
        if _on_cpu(x) and self._is_even_depthwise() and torch.is_grad_enabled():
            filtered = _Depthwise.apply(x, self.weight, self.stride[0], self.dilation[0])
            return filtered if self.bias is None else filtered + self.bias[:, None, None, None]
        return super().forward(x)

    def _is_narrow_stem(self) -> bool:
        is_usual = (self.kernel_size, self.stride, self.padding) == ((3, 3, 3), (1, 1, 1), (1, 1, 1))
        return is_usual and _is_dense(self) and self.in_channels == 1 and self.out_channels < MANY_CHANNELS

    def _is_even_depthwise(self) -> bool:
        """The same along every axis, and padded with zeros to keep the size."""
        if not 1 < self.groups == self.in_channels == self.out_channels or self.padding_mode != "zeros":
            return False
        kernel, stride, dilation = self.kernel_size[0], self.stride[0], self.dilation[0]
        even = [(each,) * 3 for each in (kernel, stride, dilation, kernel // 2 * dilation)]
        return kernel % 2 == 1 and [self.kernel_size, self.stride, self.dilation, self.padding] == even


def _is_dense(conv: nn.Conv2d | nn.Conv3d) -> bool:
    return conv.groups == 1 and max(conv.dilation) == 1 and conv.padding_mode == "zeros"


def _is_unpadded(conv: nn.Conv2d | nn.Conv3d) -> bool:
    return _is_dense(conv) and not any(conv.padding)


def _is_pointwise(conv: nn.Conv2d | nn.Conv3d) -> bool:
    return max(conv.kernel_size) == 1 and _is_unpadded(conv)


def _on_cpu(x: Tensor) -> bool:
    return x.device.type == "cpu" and not torch.compiler.is_compiling() and x.numel() > 0


def _is_fp32(x: Tensor) -> bool:
    return x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def _pointwise(conv: nn.Conv2d | nn.Conv3d, x: Tensor) -> Tensor:
    """One matrix product for the whole batch, where torch makes one for each example."""
    x = x.movedim(1, -1)[(slice(None), *(slice(None, None, step) for step in conv.stride))]
    if torch.is_grad_enabled() or not (_is_fp32(x) and torch.backends.mkldnn.is_available()):
        return linear(x.contiguous(), conv.weight.flatten(1), conv.bias).movedim(-1, 1)
    # oneDNN's products are twice as fast as MKL's on AMD processors.
    column = x.reshape(1, -1, 1, conv.in_channels).movedim(-1, 1)
    weight = conv.weight.flatten(1)[..., None, None]
    y = torch.mkldnn_convolution(column, weight, conv.bias, (0, 0), (1, 1), (1, 1), 1)
    return y.movedim(1, -1).reshape(*x.shape[:-1], -1).movedim(-1, 1)


def _patches(conv: nn.Conv3d, x: Tensor) -> Tensor:
    patches = x[:, 0]
    for axis, size in enumerate(conv.kernel_size, 1):
        patches = patches.unfold(axis, size, size)
    return linear(patches.flatten(4), conv.weight.flatten(1), conv.bias).movedim(-1, 1)


def _in_pairs(conv: nn.Conv3d, x: Tensor) -> Tensor:
    """Each two neighbours along the last axis are taken as channels, which then fill more of a register."""
    pairs = pad(x[:, 0], (1, 1)).unflatten(-1, (-1, 2)).movedim(-1, 1)
    weight = torch.cat([pad(conv.weight[:, 0], ends) for ends in ((0, 1), (1, 0))])
    bias = None if conv.bias is None else conv.bias.repeat(2)
    y = conv3d(pairs, weight.unflatten(-1, (2, 2)).movedim(-1, 1), bias, 1, (1, 1, 0), 1)
    return y.movedim(1, -1).reshape(len(x), *x.shape[2:], -1).movedim(-1, 1)


class _Depthwise(torch.autograd.Function):
    """A 3D depthwise convolution, padded to keep its size. torch's own backward pass has no fast kernel.

    The input's gradient is a forward convolution with the mirrored kernel.
    """

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int, dilation: int) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last_3d)
        ctx.save_for_backward(x, weight)
        ctx.geometry = stride, weight.shape[2] // 2 * dilation, dilation, len(weight)
        return conv3d(x, weight, None, *ctx.geometry)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (stride, *same_size) = ctx.saved_tensors, ctx.geometry
        spread = gradient = gradient.contiguous(memory_format=torch.channels_last_3d)
        if stride > 1:
            spread = torch.zeros_like(x)
            spread[:, :, ::stride, ::stride, ::stride] = gradient
        of_input = conv3d(spread, weight.flip(2, 3, 4), None, 1, *same_size)
        if not ctx.needs_input_grad[1]:
            return of_input, None, None, None
        from alveus.networks.depthwise_cpu import kernel_gradient

        return of_input, kernel_gradient(x, gradient, weight.shape[2], stride, same_size[1]), None, None
