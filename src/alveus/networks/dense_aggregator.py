"""The densely connected feature aggregator of Dual-3DM3-AD (Khan et al., 2024)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from alveus.networks.mixed_transformer import conv_norm

DILATIONS = (6, 12)


def linear_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Means of `value` weighted by 1 + cosine(query, key), in time linear in the number of items.

    Each is (batch, items, features).
    """
    query, key = normalize(query, dim=-1), normalize(key, dim=-1)
    items, features = key.shape[1:]
    weighted = query @ (key.mT @ value) if items > features else query @ key.mT @ value  # the cheaper order
    total = items + query @ key.sum(dim=1, keepdim=True).mT
    return (value.sum(dim=1, keepdim=True) + weighted) / (total + 1e-6)


class SpatialAttention(nn.Module):
    """Among pixels. Its gate starts closed."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Linear(channels, max(channels // 8, 1))
        self.key = nn.Linear(channels, max(channels // 8, 1))
        self.value = nn.Linear(channels, channels)
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.flatten(2).mT
        attended = linear_attention(self.query(pixels), self.key(pixels), self.value(pixels))
        return maps + self.gate * attended.mT.reshape(maps.shape)


class ChannelAttention(nn.Module):
    """Among channels, without projections. Its gate starts closed."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, maps: Tensor) -> Tensor:
        channels = maps.flatten(2)
        return maps + self.gate * linear_attention(channels, channels, channels).reshape(maps.shape)


class DownConnection(nn.Module):
    """To half the size and twice the channels."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.short = conv_norm(inputs, 2 * inputs, stride=2)
        self.long = nn.Sequential(conv_norm(inputs, 2 * inputs), conv_norm(2 * inputs, 2 * inputs, stride=2))

    def forward(self, maps: Tensor) -> Tensor:
        return (self.short(maps) + self.long(maps)).relu_()


class DilatedDepthwise(nn.Conv2d):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__(
            channels, channels, 3, padding=dilation, dilation=dilation, groups=channels, bias=False
        )

    def forward(self, maps: Tensor) -> Tensor:
        if max(maps.shape[2:]) <= self.dilation[0]:  # every tap but the middle one falls on padding
            return maps * self.weight[:, :, 1:2, 1]
        return super().forward(maps)


def up_connection(inputs: int) -> nn.Sequential:
    """To four times the size and a quarter of the channels, with a large field of view."""
    layers: list[nn.Module] = []
    for channels, dilation in zip((inputs, inputs // 2), DILATIONS, strict=True):
        layers += [DilatedDepthwise(channels, dilation), conv_norm(channels, channels // 2, kernel=1)]
        layers += [nn.ReLU(), nn.Upsample(scale_factor=2)]
    return nn.Sequential(*layers)


class DenseAggregator(nn.Module):
    """From maps at 1/4, 1/8, 1/16 and 1/32 of the image's size to `width` channels at 1/4."""

    def __init__(self, channels: Sequence[int], width: int = 96) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Conv2d(inputs, width * 2**scale, 1) for scale, inputs in enumerate(channels)
        )
        self.spatial = SpatialAttention(4 * width)  # each of the two attentions serves in two places
        self.channel = ChannelAttention()
        self.down_to_third = nn.ModuleList([DownConnection(width), DownConnection(2 * width)])
        self.down_to_fourth = nn.ModuleList([DownConnection(2 * width), DownConnection(4 * width)])
        self.up_to_first = up_connection(4 * width)
        self.up_to_second = up_connection(8 * width)
        self.last_up = nn.Sequential(
            conv_norm(2 * width, width), nn.Upsample(scale_factor=2, mode="bilinear")
        )

    def forward(self, scales: Sequence[Tensor]) -> Tensor:
        s1, s2, s3, s4 = (project(maps) for project, maps in zip(self.projections, scales, strict=True))
        a4 = s4 + self.down_to_fourth[1](self.spatial(self.down_to_fourth[0](s2)))
        a3 = self.spatial(s3) + self.down_to_third[1](self.channel(self.down_to_third[0](s1)))
        a2 = self.channel(s2) + self.up_to_second(a4)
        a1 = s1 + self.up_to_first(a3)
        return a1 + self.last_up(a2)
