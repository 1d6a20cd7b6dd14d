"""IRBwSA as its paper draws it, a module for each path: what the merged form is tested and timed against."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from alveus.networks.irbwsa import EPSILON, ParallelBottlenecks


class SeparatePaths(nn.Module):
    def __init__(self, block: ParallelBottlenecks) -> None:
        super().__init__()
        count, channels = block.biases.shape
        width, self.paths = 2 * channels, nn.ModuleList()
        for index in range(count):
            path = nn.Sequential(
                *(nn.Conv2d(channels, width, 1), nn.ReLU(), nn.BatchNorm2d(width, EPSILON)),
                *(
                    nn.Conv2d(width, width, 3, padding=1, groups=width),
                    nn.ReLU(),
                    nn.BatchNorm2d(width, EPSILON),
                ),
                nn.Conv2d(width, channels, 1),
            )
            share = slice(index * width, (index + 1) * width)
            for at, wide in {
                0: block.expand,
                2: block.first_norm,
                3: block.depthwise,
                5: block.second_norm,
            }.items():
                state = wide.state_dict()
                path[at].load_state_dict(
                    {name: value[share] if value.ndim else value for name, value in state.items()}
                )
            path[6].load_state_dict({"weight": block.project.weight[:, share], "bias": block.biases[index]})
            self.paths.append(path)

    def forward(self, x: Tensor) -> Tensor:
        return sum((path(x) for path in self.paths), x)


def with_separate_paths(network: nn.Module) -> nn.Module:
    """A copy with the same outputs, in torch's default layout."""
    plain = deepcopy(network)
    for name, module in list(plain.named_modules()):
        if isinstance(module, ParallelBottlenecks):
            plain.set_submodule(name, SeparatePaths(module).train(module.training))
    return plain.to(memory_format=torch.contiguous_format)
