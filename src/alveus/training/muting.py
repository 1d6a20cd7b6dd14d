"""Takes back part of the rebalancing from a trained colouriser, which otherwise bets on vivid colours.

The rebalanced loss teaches each bin's odds times its weight. Where the network cannot tell a thing's colour,
it then gives a rare one, which is further from the truth than gray is.
"""

from copy import deepcopy
from typing import Any

import torch

from alveus.networks.colouriser import Colouriser
from alveus.training.colouring import Colouring

MUTINGS = (0.0, 0.25, 0.5, 0.75, 1.0)  # 0 is the published decoding, and 1 gives the colours' true odds


@torch.no_grad()
def muted(network: Colouriser, weights: torch.Tensor, muting: float) -> Colouriser:
    """A copy whose odds for each bin are divided by its weight to this power."""
    copy: Any = deepcopy(network)
    copy.groups[-1][-1].bias -= muting * weights.log()
    return copy


@torch.no_grad()
def distances(network: Colouriser, lesson: Colouring, device: torch.device) -> dict[str, float]:
    """On the lesson's validation photographs."""
    return lesson.validate(deepcopy(network.groups).to(device), device)


def best_muting(network: Colouriser, lesson: Colouring, device: torch.device) -> float:
    """The one that is furthest ahead of gray by the worse of the two distances."""

    def share_of_gray(muting: float) -> float:
        found = distances(muted(network, lesson.weights, muting), lesson, device)
        return max(found[name] / found[f"gray_{name}"] for name in ("error", "rebalanced_error"))

    return min(MUTINGS, key=share_of_gray)
