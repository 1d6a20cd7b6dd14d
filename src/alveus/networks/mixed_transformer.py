"""A batch-normalised U-Net with mixed transformer modules at its three coarsest scales.

It is the segmenter of Dual-3DM3-AD (Khan et al., 2024). Maps of tokens are (batch, rows, columns, channels).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, pad, scaled_dot_product_attention

WINDOW = 4  # tokens along each side of a local window
WIDTH_PER_HEAD = 8  # a narrower network has fewer heads, not narrower ones: 8 of them at the full width of 64
MEMORY_SLOTS = 64
MEMORY_EXPANSION = 4  # of the channels, and of the heads


class SelfAttention(nn.Module):
    """Multi-head attention among (batch, tokens, channels)."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Linear(channels, 3 * channels)
        self.out = nn.Linear(channels, channels)

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.query_key_value(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(*parts.unbind())
        return self.out(attended.transpose(1, 2).reshape(tokens.shape))


class GaussianAxialAttention(nn.Module):
    """Each token attends along its row and along its column, less to what lies further away."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query_key_value = nn.Linear(channels, 3 * channels)
        self.out = nn.Linear(channels, channels)
        self.sharpness = nn.Parameter(
            torch.tensor(0.5)
        )  # the Gaussian's weight is its square: never negative

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.query_key_value(tokens)
        return self.out(self._along_rows(parts) + self._along_rows(parts.transpose(1, 2)).transpose(1, 2))

    def _along_rows(self, parts: Tensor) -> Tensor:
        query, key, value = parts.chunk(3, dim=-1)
        place = torch.arange(parts.shape[2], device=parts.device)
        penalty = (self.sharpness * (place[:, None] - place)) ** 2
        return (query @ key.mT * query.shape[-1] ** -0.5 - penalty).softmax(dim=-1) @ value


class LocalGlobalAttention(nn.Module):
    """Attention within each window, then between the windows, each pooled to one token."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.local = SelfAttention(channels, heads)
        self.pooling = nn.Linear(channels, WINDOW**2)  # a dynamic convolution: weights from the window's mean
        self.between = GaussianAxialAttention(channels)
        self.out = nn.Linear(2 * channels, channels)

    def forward(self, tokens: Tensor) -> Tensor:
        _, rows, columns, channels = tokens.shape
        padded = pad(tokens, (0, 0, 0, -columns % WINDOW, 0, -rows % WINDOW))
        down, across = padded.shape[1] // WINDOW, padded.shape[2] // WINDOW
        windows = padded.reshape(-1, down, WINDOW, across, WINDOW, channels).transpose(2, 3)
        local = self.local(windows.reshape(-1, WINDOW**2, channels))
        pooled = self.pooling(local.mean(dim=1, keepdim=True)).softmax(dim=-1) @ local
        between = self.between(pooled.reshape(-1, down, across, channels)).reshape(-1, 1, channels)
        mixed = self.out(torch.cat([local, between.expand_as(local)], dim=-1))
        mixed = mixed.reshape(-1, down, across, WINDOW, WINDOW, channels).transpose(2, 3)
        return mixed.reshape(padded.shape)[:, :rows, :columns]


class ExternalAttention(nn.Module):
    """Attention to two small learned memories, which all images share."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.query = nn.Linear(channels, MEMORY_EXPANSION * channels)
        self.keys = nn.Linear(channels // heads, MEMORY_SLOTS, bias=False)
        self.values = nn.Linear(MEMORY_SLOTS, channels // heads, bias=False)
        self.out = nn.Linear(MEMORY_EXPANSION * channels, channels)

    def forward(self, tokens: Tensor) -> Tensor:
        query = self.query(tokens).flatten(1, 2).unflatten(-1, (-1, self.keys.in_features))
        weights = self.keys(query).softmax(dim=1)  # (batch, tokens, heads, slots)
        read = self.values(weights) / (weights.sum(dim=-1, keepdim=True) + 1e-9)
        return self.out(read.flatten(2)).reshape(tokens.shape)


class MixedModule(nn.Module):
    """Takes and gives (batch, channels, rows, columns), like the convolutions around it."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.within = nn.Sequential(nn.LayerNorm(channels), LocalGlobalAttention(channels, heads))
        self.external = nn.Sequential(nn.LayerNorm(channels), ExternalAttention(channels, heads))

    def forward(self, maps: Tensor) -> Tensor:
        tokens = maps.permute(0, 2, 3, 1)
        tokens = tokens + self.within(tokens)
        return (tokens + self.external(tokens)).permute(0, 3, 1, 2)


class DoubleConv(nn.Module):
    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.first = conv_norm(inputs, channels)
        self.second = conv_norm(channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.first(maps).relu_()
        return (maps + self.second(maps)).relu_()


class Rise(nn.Module):
    """One step of the decoder: twice the size, joined by the encoder's maps of that size, and merged."""

    def __init__(self, inputs: int, channels: int, *merge: nn.Module) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(inputs, channels, 2, stride=2)
        self.merge = nn.Sequential(*merge)

    def forward(self, maps: Tensor, skip: Tensor) -> Tensor:
        return self.merge(torch.cat([self.up(maps), skip], dim=1))


class MixedTransformerUNet(nn.Module):
    """From (batch, channels, size, size) to each pixel's logits. `size` is a multiple of 32."""

    def __init__(self, size: int, channels: int = 1, classes: int = 4, width: int = 64) -> None:
        super().__init__()
        w1, w2, w4, w8, w16 = (width * 2**step for step in range(5))
        self.convolutions = nn.ModuleList([DoubleConv(channels, w1), DoubleConv(w1, w2), DoubleConv(w2, w4)])
        self.position = nn.Parameter(torch.zeros(w4, size // 8, size // 8))
        heads = math.gcd(w4, max(width // WIDTH_PER_HEAD, 1))

        def mixed(channels: int) -> nn.Sequential:
            return nn.Sequential(MixedModule(channels, heads), MixedModule(channels, heads))

        self.transformers = nn.ModuleList(
            [
                mixed(w4),
                nn.Sequential(conv_norm(w4, w8, kernel=2, stride=2), nn.ReLU(), mixed(w8)),
                nn.Sequential(conv_norm(w8, w16, kernel=2, stride=2), nn.ReLU(), mixed(w16)),
            ]
        )
        self.decoder = nn.ModuleList(
            [
                Rise(w16, w8, nn.Conv2d(w16, w8, 1), mixed(w8)),
                Rise(w8, w4, nn.Conv2d(w8, w4, 1), mixed(w4)),
                Rise(w4, w4, DoubleConv(w8, w4)),
                Rise(w4, w2, DoubleConv(w4, w2)),
                Rise(w2, w1, DoubleConv(w2, w1)),
            ]
        )
        self.head = nn.Conv2d(w1, classes, 1)

    def forward(self, maps: Tensor) -> Tensor:
        skips = []
        for convolution in self.convolutions:
            skips.append(convolution(maps))
            maps = max_pool2d(skips[-1], 2)
        maps = maps + self.position
        for transformer in self.transformers:
            maps = transformer(maps)
            skips.append(maps)
        for rise, skip in zip(self.decoder, reversed(skips[:-1]), strict=True):
            maps = rise(maps, skip)
        return self.head(maps)


def conv_norm(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))
