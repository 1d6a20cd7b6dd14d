"""What the compiled CPU kernels share. They are compiled at their first use, and kept for later ones."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from alveus.networks.narrow_norm import follow_batch

SPIN_SECONDS = 0.005


def kernel(function: Callable[..., Any]) -> Any:
    compiled = njit(nogil=True, fastmath=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # where nothing may be written, each process compiles it again
        compiled.enable_caching()
    return compiled


def on_threads(work: Callable[..., None], count: int, *arguments: Any, seconds: float = 1.0) -> None:
    """Share `range(count)` among as many threads as torch has. `work` takes its share first.

    `seconds` is roughly what it takes on one. Short work gets fewer, as torch's own are still spinning.
    """
    shares = np.array_split(np.arange(count), min(torch.get_num_threads(), 1 + int(seconds / SPIN_SECONDS)))
    if len(shares) == 1:
        work(shares[0], *arguments)
    else:
        with ThreadPoolExecutor(len(shares)) as pool:
            list(pool.map(lambda share: work(share, *arguments), shares))


def batch_statistics(norm: Any, sums: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """A norm's mean and inverse spread. In training they come from each channel's sum and sum of squares."""
    if not norm.training:
        return norm.running_mean, (norm.running_var + norm.eps).rsqrt()
    mean = sums[:, 0] / count
    variance = (sums[:, 1] / count - mean**2).clamp(min=0).float()
    follow_batch(norm, mean.float(), variance, count)
    return mean.float(), (variance + norm.eps).rsqrt()
