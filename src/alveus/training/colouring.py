"""The lesson of colouring photographs: cross-entropy over colour bins, in which rare colours weigh more."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache, cached
from PIL import Image, ImageOps
from skimage.color import rgb2lab
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from alveus.networks.colouriser import BINS, Colouriser, annealed_mean

NEIGHBOURS = 5  # bins that share a pixel's target
SIGMA = 5.0  # of that sharing, and of the prior's smoothing, in Lab units
MARGIN = 1.5  # a photograph is shrunk until its shorter side is this many crops
FEWEST_CROPS = 256  # in an epoch, so that a small folder's epochs are more than a step or two
VALIDATION_BATCH = 16


@cache
def colour_bins() -> Tensor:
    """(bins, 2): the points of a step-10 grid over a and b that lie nearest to sRGB's colours."""
    levels, steps = torch.linspace(0, 1, 32), torch.arange(-110.0, 111, 10)
    gamut = torch.tensor(rgb2lab(torch.cartesian_prod(levels, levels, levels).numpy())[:, 1:])
    grid = torch.cartesian_prod(steps, steps)
    return grid[torch.cdist(grid, gamut).amin(dim=1).argsort(stable=True)[:BINS].sort().values]


@cached(LRUCache(2**29, lambda array: array.nbytes), lock=threading.Lock())
def read_photograph(path: Path, side: int) -> np.ndarray:
    """RGB bytes, (side, side, 3): the photograph's middle square."""
    with Image.open(path, formats=("JPEG", "PNG", "TIFF", "WEBP", "BMP")) as image:
        image.draft("RGB", (side, side))
        return np.asarray(ImageOps.fit(ImageOps.exif_transpose(image).convert("RGB"), (side, side)))


def colour_counts(rgb: np.ndarray) -> np.ndarray:
    """The share of a photograph that is nearest to each bin, at the quarter size of the targets."""
    chroma = torch.tensor(rgb2lab(Image.fromarray(rgb).reduce(4))[..., 1:]).float().flatten(0, 1)
    return np.bincount(torch.cdist(chroma, colour_bins()).argmin(dim=1), minlength=BINS) / len(chroma)


def colour_prior(counts: np.ndarray) -> Tensor:
    """Each bin's share of all pixels, smoothed."""
    smoothing = (-(torch.cdist(colour_bins(), colour_bins()) ** 2) / (2 * SIGMA**2)).softmax(dim=0)
    return smoothing @ torch.tensor(counts / counts.sum()).float()


def rarity(prior: Tensor) -> Tensor:
    """Each bin's weight: the inverse of its share mixed evenly with a flat one, with mean 1 over pixels."""
    weights = 1 / (0.5 * prior + 0.5 / BINS)
    return weights / (prior @ weights)


@torch.no_grad()
def untrained_colouriser(width: int, pixels: int, prior: Tensor) -> Colouriser:
    """It starts shallow, its inner convolutions near the identity, and at the best answer for any picture.

    From a random start, 22 layers without shortcuts learn next to nothing in hundreds of steps.
    """
    network = Colouriser(width, pixels)
    network.centres.copy_(colour_bins())
    layers: list[Any] = [
        layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)
    ]
    nn.init.kaiming_uniform_(layers[0].weight).mul_(4)
    layers[0].bias.zero_()
    for layer in layers[1:-1]:
        weight = layer.weight.transpose(0, 1) if layer.transposed else layer.weight
        outputs, middle = torch.arange(len(weight)), slice(1, 3 if layer.transposed else 2)
        weight.mul_(0.3)[outputs, outputs % weight.shape[1], middle, middle] += 1
        layer.bias.fill_(0.3)
    layers[-1].weight.mul_(0.1)
    layers[-1].bias.copy_((prior * rarity(prior) + 1e-5).log())
    return network


def soft_targets(chroma: Tensor) -> tuple[Tensor, Tensor]:
    """For colours (..., 2): their nearest bins, the nearest first, and each one's share."""
    distances, bins = torch.cdist(chroma, colour_bins().to(chroma)).topk(NEIGHBOURS, largest=False)
    return bins, (-(distances**2) / (2 * SIGMA**2)).softmax(dim=-1)


@dataclass(frozen=True, eq=False)
class Colouring:
    """For a network from lightness, less a half, to logits: a colouriser's `groups`."""

    train: Sequence[Path]
    validation: Sequence[Path]
    weights: Tensor  # of each bin
    pixels: int  # along the side of a crop

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """(crops, 4): a photograph, the crop's top and left, and whether it is mirrored."""
        count = max(len(self.train), FEWEST_CROPS)
        corners = random.integers(side_for(self.pixels) - self.pixels + 1, size=(count, 2))
        return np.column_stack(
            [random.permutation(count) % len(self.train), corners, random.integers(2, size=count)]
        )

    def loss(self, network: Any, examples: np.ndarray, device: torch.device) -> Tensor:
        crops = []
        for index, top, left, mirrored in examples:
            whole = read_photograph(self.train[index], side_for(self.pixels))
            crops.append(whole[top : top + self.pixels, left : left + self.pixels][:, :: 1 - 2 * mirrored])
        return self._attempt(network, crops, device)[0].mean()

    def validate(self, network: Any, device: torch.device) -> dict[str, float]:
        """Also the distance from the true colours, and gray's: plain, and weighed by the colours' rarity.

        It takes each photograph whole, at the size of a crop, as the saved colouriser will.
        """
        totals = torch.zeros(7, device=device)
        for start in range(0, len(self.validation), VALIDATION_BATCH):
            paths = self.validation[start : start + VALIDATION_BATCH]
            photographs = [read_photograph(path, self.pixels) for path in paths]
            losses, logits, chroma, weights = self._attempt(network, photographs, device)
            guess = annealed_mean(logits, colour_bins().to(device)).flatten(2).mT
            ours, gray = (guess - chroma).norm(dim=-1), chroma.norm(dim=-1)
            parts = [losses, ours, gray, torch.ones_like(gray), ours * weights, gray * weights, weights]
            totals += torch.stack(parts).sum(dim=(1, 2))
        values = torch.cat([totals[:3] / totals[3], totals[4:6] / totals[6]]).tolist()
        names = ("validation_loss", "error", "gray_error", "rebalanced_error", "gray_rebalanced_error")
        return dict(zip(names, values, strict=True))

    def _attempt(self, network: Any, rgb: list[np.ndarray], device: torch.device) -> tuple[Tensor, ...]:
        """Each place's loss, the logits, and each place's true colour and weight."""
        lab = torch.tensor(rgb2lab(np.stack(rgb) / np.float32(255)), device=device).movedim(-1, 1)
        logits = network(lab[:, :1] / 100 - 0.5).float()
        chroma = adaptive_avg_pool2d(lab[:, 1:], logits.shape[2:]).flatten(2).mT
        bins, shares = soft_targets(chroma)
        weights = self.weights.to(device)[bins[..., 0]]
        surprise = -(logits.flatten(2).mT.log_softmax(dim=-1).gather(-1, bins) * shares).sum(dim=-1)
        return surprise * weights, logits, chroma, weights


def side_for(pixels: int) -> int:
    return 8 * round(pixels * MARGIN / 8)  # a whole number of the colouriser's coarsest steps
