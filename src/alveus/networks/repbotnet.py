"""RepBoTNet-CESA (Zhang, Hu, Xiao and Huang, 2024), and the ResNets and BoTNets that it grew from.

The network is two-dimensional: a volume's slices are its input channels.
"""

from copy import deepcopy
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from alveus.networks.convolution import Conv2d
from alveus.networks.residual import BatchNorm, Bottleneck, ConvNorm, ResidualNetwork, conv_norm, pooling_stem

Attention = Literal["none", "se", "cbam", "mhsa", "cesa"]
DEPTHS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
SQUEEZE = 16  # how much narrower the hidden layer of SE and CBAM is


class RepBoTNet(ResidualNetwork):
    """From (batch, slices, size, size) to logits. `attention` is that of the last stage."""

    def __init__(
        self,
        classes: int,
        slices: int = 137,
        size: int = 128,
        *,
        layers: int = 50,
        rep: bool = True,
        attention: Attention = "cesa",
        last_stride: int = 1,
        heads: int = 4,
        width: int = 64,
    ) -> None:
        def block(stage: int, inputs: int, inner: int, stride: int) -> Bottleneck:
            last, first = stage == 3, stride > 1
            stride = min(stride, last_stride) if last else stride
            if last and attention in ("mhsa", "cesa"):
                side = -(-size // (16 if first else 16 * last_stride))
                pool = [nn.AvgPool2d(2, ceil_mode=True)] if stride > 1 else []
                steps = [SelfAttention(inner, side, heads, attention == "cesa"), *pool, BatchNorm(inner)]
            else:
                steps = [Rep3x3(inner, stride) if rep else conv_norm(2, inner, inner, 3, stride=stride)]
            gate = [GATES[attention](inner)] if last and attention in GATES else []
            middle = nn.Sequential(nn.ReLU(inplace=True), *steps, nn.ReLU(inplace=True), *gate)
            return Bottleneck(2, inputs, inner, stride, middle, nn.ReLU(inplace=True))

        stem = pooling_stem(conv_norm(2, slices, width, 7, stride=2), nn.ReLU(inplace=True))
        super().__init__(stem, block, DEPTHS[layers], width, classes)


class Rep3x3(nn.Module):
    """Three branches while training, one convolution once fused (Ding et al., 2021)."""

    def __init__(self, channels: int, stride: int = 1) -> None:
        super().__init__()
        self.wide = conv_norm(2, channels, channels, 3, stride=stride)
        self.point = conv_norm(2, channels, channels, 1, stride=stride)
        self.skip = BatchNorm(channels) if stride == 1 else None  # a stride changes the shape

    def forward(self, x: Tensor) -> Tensor:
        total = self.wide(x).add_(self.point(x))
        return total if self.skip is None else total.add_(self.skip(x))

    @torch.no_grad()
    def fused(self) -> nn.Module:
        conv, centres = self.wide.fused(), [self.point.fused()]
        if self.skip is not None:
            identity: ConvNorm = deepcopy(self.point)
            nn.init.dirac_(identity.conv.weight)
            identity.norm = self.skip
            centres.append(identity.fused())
        for centre in centres:
            conv.weight += pad(centre.weight, (1, 1, 1, 1))
            conv.bias += centre.bias  # type: ignore[operator]
        return conv


class SelfAttention(nn.Module):
    """BoTNet's multi-head self-attention (MHSA) over a square map; with `cubic`, CESA.

    The logit from place i to place j is q_i . k_j + r_i . q_j, where
    r = Rh + Rw, and CESA adds Rc. With BoTNet's own q_i . r_j, Rc would cancel in the softmax.
    """

    def __init__(self, channels: int, side: int, heads: int = 4, cubic: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = Conv2d(channels, 3 * channels, 1)
        self.rows = nn.Parameter(torch.randn(side, 1, channels))  # Rh
        self.columns = nn.Parameter(torch.randn(1, side, channels))  # Rw
        self.channels = nn.Parameter(torch.randn(channels)) if cubic else None  # Rc

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.qkv(x).flatten(2).mT  # (batch, places, 3 * channels)
        query, key, value = tokens.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        position = self.rows + self.columns + (0 if self.channels is None else self.channels)
        position = position.flatten(0, 1).unflatten(1, (self.heads, -1)).transpose(0, 1)
        logits = query @ key.mT + position @ query.mT  # (batch, heads, places, places)
        mixed = (logits * query.shape[-1] ** -0.5).softmax(-1) @ value
        return mixed.transpose(1, 2).flatten(2).unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)

    @torch.no_grad()
    def fused(self) -> nn.Module:
        """Rc is the same at every place, so it folds into Rh."""
        plain = deepcopy(self)
        if self.channels is not None:
            plain.rows.add_(self.channels)
            plain.channels = None
        return plain


class SqueezeExcitation(nn.Module):
    """Weighs channels by their means (Hu et al., 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // SQUEEZE, 8)
        self.excite = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.excite(x.mean((2, 3))).sigmoid()[:, :, None, None]


class BlockAttention(SqueezeExcitation):
    """CBAM: weighs channels, and then places, by their means and maxima (Woo et al., 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.places = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.excite(x.mean((2, 3))) + self.excite(x.amax((2, 3)))).sigmoid()[:, :, None, None]
        return x * self.places(torch.stack([x.mean(1), x.amax(1)], dim=1)).sigmoid()


GATES = {"se": SqueezeExcitation, "cbam": BlockAttention}
