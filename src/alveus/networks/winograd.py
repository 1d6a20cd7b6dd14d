"""A 7x7 convolution of stride 2 with a quarter of the multiplications (Lavin and Gray, 2016).

Along each axis, the even and the odd pixels each meet a 4-tap filter of stride 1. Winograd's F(4, 4) gives
four of its outputs from 7 products in place of 16. With many input channels, the transforms cost little.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

POINTS = (0, 1, -1, 2, -2, 0.5)  # at which the polynomials are evaluated, besides infinity
TILE = TAPS = 4  # outputs, and weights, along each axis
SAMPLES = TILE + TAPS - 1
STEP, SPAN = 2 * TILE, 2 * SAMPLES  # pixels from one tile to the next, and under one tile
PADDING = 3
TILES_AT_ONCE = 32  # so that they stay in the processor's cache


def winograd_conv(x: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(x, weight, stride=2, padding=3)` in channels-last order, with a gradient for the weight alone.

    Tiles that hold only zeros, as round a brain, are skipped.
    """
    _, from_taps, to_outputs = _transforms()
    tiles, occupied = _transformed_tiles(x)
    taps = pad(weight, (0, 1, 0, 1)).unflatten(3, (TAPS, 2)).unflatten(2, (TAPS, 2))
    taps = taps.permute(2, 4, 3, 5, 1, 0).reshape(TAPS**2, -1)  # phases, channels and outputs within a tap
    products = tiles @ (from_taps @ taps).view(SAMPLES**2, -1, len(weight))
    outputs = (to_outputs @ products.flatten(1)).view(TILE, TILE, -1, len(weight))
    whole = x.new_zeros(*occupied.shape, TILE, TILE, len(weight))
    whole[occupied] = outputs.permute(2, 0, 1, 3)
    whole = whole.transpose(2, 3).flatten(3, 4).flatten(1, 2)  # (batch, rows, columns, outputs)
    return whole[:, : -(-x.shape[2] // 2), : -(-x.shape[3] // 2)].contiguous().permute(0, 3, 1, 2)


@torch.no_grad()
def _transformed_tiles(x: Tensor) -> tuple[Tensor, Tensor]:
    """(49, tiles, 4 phases * channels), and which of the (batch, tile rows, tile columns) those are."""
    height, width = (-(-size // STEP) * STEP + SPAN - STEP for size in x.shape[2:])
    margins = (PADDING, width - PADDING - x.shape[3], PADDING, height - PADDING - x.shape[2])
    pixels = pad(x.permute(0, 2, 3, 1), (0, 0, *margins)).contiguous()
    occupied = max_pool2d(torch.linalg.vector_norm(pixels, 1, dim=3), SPAN, STEP) != 0

    places = torch.arange(pixels[..., 0].numel()).view(pixels.shape[:3])
    places = places.unfold(1, SPAN, STEP).unfold(2, SPAN, STEP)[occupied].view(-1, SAMPLES, 2, SAMPLES, 2)
    tiles = x.new_empty(SAMPLES**2, len(places), 4 * x.shape[1])
    for start in range(0, len(places), TILES_AT_ONCE):
        some = slice(start, start + TILES_AT_ONCE)
        gathered = pixels.flatten(0, 2).index_select(0, places[some].permute(1, 3, 0, 2, 4).flatten())
        torch.mm(_transforms()[0], gathered.view(SAMPLES**2, -1), out=tiles[:, some].flatten(1))
    return tiles, occupied


@cache
def _transforms() -> tuple[Tensor, ...]:
    """For both axes at once: samples to points, taps to points, and the products there to outputs."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])

    matrices = np.linalg.inv(evaluation(SAMPLES)).T, evaluation(TAPS), evaluation(TILE).T
    return tuple(torch.tensor(np.kron(matrix, matrix).round(12), dtype=torch.float32) for matrix in matrices)
