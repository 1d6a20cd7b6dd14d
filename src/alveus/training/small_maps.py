"""Keeps convolutions over small maps out of bf16 on a CPU, where torch's kernels for them are faulty.

With torch 2.14 on AVX-512, a map up to twice as wide as the kernel can give wrong outputs, and weight
gradients that hold whatever was in memory. Such maps cost little in fp32.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

# Each function, and where its dilation stands among its arguments.
CONVOLUTIONS: dict[Callable, int] = {
    **dict.fromkeys([torch.conv1d, torch.conv2d, torch.conv3d], 5),
    **dict.fromkeys([torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d], 7),
}


@contextmanager
def small_maps_in_fp32(network: nn.Module) -> Iterator[None]:
    """Within this, the network's convolutions are guarded, also when a backward pass computes them again."""
    layers = [module for module in network.modules() if isinstance(module, nn.modules.conv._ConvNd)]
    with ExitStack() as undo:
        for layer in layers:
            layer.forward = partial(_guarded, layer.forward)
            undo.callback(delattr, layer, "forward")
        yield


@contextmanager
def mixed_precision(network: nn.Module, device: torch.device, bf16: bool) -> Iterator[None]:
    """The network is guarded and may use bf16, and all around it stays in fp32."""
    network.forward = torch.autocast(device.type, torch.bfloat16, enabled=bf16)(network.forward)
    try:
        with small_maps_in_fp32(network):
            yield
    finally:
        del network.forward


def _guarded(forward: Callable, *arguments: Any, **named: Any) -> Any:
    with _Guard() if torch.is_autocast_enabled("cpu") else nullcontext():
        return forward(*arguments, **named)


class _Guard(TorchFunctionMode):
    """It sees only what a layer leaves to torch's convolutions, and not the layer's own quicker ways."""

    def __torch_function__(
        self, function: Callable, types: Any, arguments: Sequence = (), named: dict | None = None
    ) -> Any:
        at = CONVOLUTIONS.get(function, len(arguments))
        is_mixed = at < len(arguments) and torch.is_autocast_enabled("cpu")
        if is_mixed and _is_small(arguments[0], arguments[1], arguments[at]):
            with torch.autocast("cpu", enabled=False):
                exact = (each.float() if isinstance(each, Tensor) else each for each in arguments)
                return function(*exact, **named or {}).to(torch.get_autocast_dtype("cpu"))
        return function(*arguments, **named or {})


def _is_small(maps: Tensor, weight: Tensor, dilation: Any) -> bool:
    reach = np.max((np.array(weight.shape[2:]) - 1) * dilation + 1)
    return bool(min(maps.shape[2 - weight.ndim :]) <= 2 * reach)
