"""Several networks whose logits are added, each with a weight."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn


class Mixture(nn.Module):
    weights: Tensor

    def __init__(
        self, members: Mapping[str, nn.Module], routes: Sequence[Sequence[int]], weights: Tensor
    ) -> None:
        """`routes` gives, for each member, which of the inputs it takes."""
        super().__init__()
        self.members, self.routes = nn.ModuleDict(members), routes
        self.register_buffer("weights", weights)

    def forward(self, *inputs: Tensor) -> Tensor:
        logits = [
            member(*(inputs[index] for index in route))
            for member, route in zip(self.members.values(), self.routes, strict=True)
        ]
        return torch.stack(logits, dim=-1) @ self.weights
