"""torch's Sequential, which on a CPU runs each batch norm, ReLU and max pooling in a row as one step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from alveus.networks import narrow_norm

POOLED = [
    [narrow_norm.BatchNorm2d, nn.ReLU, nn.MaxPool2d],
    [narrow_norm.BatchNorm3d, nn.ReLU, nn.MaxPool3d],
]
HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class Sequential(nn.Sequential):
    def forward(self, input: Any) -> Any:
        x, layers = input, list(self)
        while layers:
            if _can_pool_first(layers[:3], x):
                from alveus.networks.pooling_cpu import norm_relu_pool

                x, layers = norm_relu_pool(x, layers[0]), layers[3:]
            else:
                x, layers = layers[0](x), layers[1:]
        return x


def _can_pool_first(layers: Sequence[Any], x: Tensor) -> bool:
    """Not for explanations, export or hooks, which look between the layers."""
    if (kinds := [type(layer) for layer in layers]) not in POOLED or torch.compiler.is_compiling():
        return False
    norm, _, pool = layers
    sizes = (pool.kernel_size, pool.stride, pool.padding, pool.dilation)
    return (
        x.is_cpu
        and x.numel() > 0
        and x.dtype in (torch.float32, torch.bfloat16)
        and x.ndim == 4 + POOLED.index(kinds)
        and x.shape[1] == norm.num_features
        and not any(side % 2 for side in x.shape[2:])
        and (norm.training or not torch.is_grad_enabled())
        and norm.affine
        and norm.track_running_stats
        and [set(np.ravel(size)) for size in sizes] == [{2}, {2}, {0}, {1}]
        and not pool.return_indices
        and not any(getattr(layer, hooks) for layer in layers for hooks in HOOKS)
    )
