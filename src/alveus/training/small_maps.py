"""Keeps convolutions over small maps out of bf16 on a CPU, where torch's kernels for them are faulty.

With torch 2.14 on AVX-512, a map up to twice as wide as the kernel can give wrong outputs, and weight
gradients that hold whatever was in memory. Such maps cost little in fp32.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Each function, and where its dilation stands among its arguments.
CONVOLUTIONS: dict[Callable, int] = {
    **dict.fromkeys([torch.conv1d, torch.conv2d, torch.conv3d], 5),
    **dict.fromkeys([torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d], 7),
}


class SmallMapsInFp32(TorchFunctionMode):
    """A context for forward passes, which changes nothing unless they are under autocast on a CPU."""

    def __torch_function__(
        self, function: Callable, types: Any, arguments: Sequence = (), named: dict | None = None
    ) -> Any:
        named, at = named or {}, CONVOLUTIONS.get(function)
        if at is not None and len(arguments) > 1 and torch.is_autocast_enabled("cpu"):
            dilation = arguments[at] if at < len(arguments) else named.get("dilation", 1)
            if _is_small(arguments[0], arguments[1], dilation):
                with torch.autocast("cpu", enabled=False):
                    exact = (each.float() if isinstance(each, Tensor) else each for each in arguments)
                    return function(*exact, **named).to(torch.get_autocast_dtype("cpu"))
        return function(*arguments, **named)


def _is_small(maps: Tensor, weight: Tensor, dilation: Any) -> bool:
    reach = np.max((np.array(weight.shape[2:]) - 1) * dilation + 1)
    return bool(min(maps.shape[2 - weight.ndim :]) <= 2 * reach)
