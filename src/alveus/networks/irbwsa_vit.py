"""Several networks' features, concatenated, thinned, and given to a shallow network (Ibrar et al., 2025)."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from alveus.networks.irbwsa import centred_colour
from alveus.networks.resizer import bilinear


class PooledTokens(nn.Module):
    """From gray pictures in [0, 1] to the mean of a timm vision transformer's patch tokens."""

    def __init__(self, vit: Any) -> None:
        super().__init__()
        self.vit = vit
        self.size, self.features = vit.patch_embed.img_size[0], vit.num_features

    def forward(self, gray: Tensor) -> Tensor:
        tokens = self.vit.forward_features(centred_colour(bilinear(gray, self.size)))
        return tokens[:, self.vit.num_prefix_tokens :].mean(dim=1)

    def cam_layers(self) -> list[tuple[nn.Module, int, str]]:
        return [(self.vit.blocks[-1], 0, "tc")]

    def extra_repr(self) -> str:
        return f"size={self.size}"


class Shallow(nn.Module):
    """A small ReLU network on some of the features, standardised."""

    chosen: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, kept: int, hidden: Sequence[int], classes: int) -> None:
        super().__init__()
        self.register_buffer("chosen", torch.arange(kept))
        self.register_buffer("mean", torch.zeros(kept))
        self.register_buffer("spread", torch.ones(kept))
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([kept, *hidden, classes]))

    def forward(self, features: Tensor) -> Tensor:
        x = self.layers[0]((features[:, self.chosen] - self.mean) / self.spread)
        for layer in self.layers[1:]:
            x = layer(x.relu())
        return x


class Fused(nn.Module):
    def __init__(self, extractors: Mapping[str, nn.Module], classifier: Shallow) -> None:
        super().__init__()
        self.extractors, self.classifier = nn.ModuleDict(extractors), classifier

    def forward(self, gray: Tensor) -> Tensor:
        return self.classifier(torch.cat([extractor(gray) for extractor in self.extractors.values()], dim=1))

    def cam_layers(self) -> list[tuple[nn.Module, int, str]]:
        extractors: Any = self.extractors.values()
        return [layer for extractor in extractors for layer in extractor.cam_layers()]
