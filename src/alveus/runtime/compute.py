"""Where and how work runs. These options change speed, not meaning."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from alveus.runtime.errors import AlveusError

if TYPE_CHECKING:
    import torch

    from alveus.runtime.cache import Cache

PRECISIONS = ("auto", "fp32", "bf16")


@dataclass(frozen=True)
class Compute:
    jobs: int | None = None
    """How many processes to use; by default one per core."""
    device: str = "auto"
    """auto, cpu, cuda, cuda:1, ..."""
    precision: str = "auto"
    """auto (bf16 where the hardware has it), fp32 or bf16."""
    cluster: str | None = None
    """The address of a Dask scheduler whose workers see the same files."""
    cache: str | Path | None = None
    """Where prepared scans are kept; by default ALVEUS_CACHE, or else the user's cache folder."""
    ddp: int = 1
    """How many devices train each fold together."""

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise AlveusError(f"--jobs is {self.jobs}. Give 1 or more, or leave it out to use every core.")
        if self.ddp < 1:
            raise AlveusError(f"--ddp is {self.ddp}. Give 1 or more.")
        if self.precision not in PRECISIONS:
            raise AlveusError(f"--precision is {self.precision!r}. Give one of {', '.join(PRECISIONS)}.")
        import platformdirs

        # Fixed here, so that workers with another environment or working folder use the same cache.
        folder = self.cache or os.environ.get("ALVEUS_CACHE") or platformdirs.user_cache_dir("alveus")
        object.__setattr__(self, "cache", Path(folder).expanduser().absolute())

    @property
    def store(self) -> Cache:
        from alveus.runtime.cache import Cache

        return Cache(Path(str(self.cache)))

    @property
    def processes(self) -> int:
        import joblib

        return self.jobs or int(joblib.cpu_count())

    def torch_device(self) -> torch.device:
        import torch

        if self.device == "auto":
            return exact(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        try:
            return exact(torch.empty(0, device=self.device).device)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise AlveusError(f"--device {self.device} is not available here. Try --device cpu.") from error

    def anatomy_device(self) -> torch.device:
        """A GPU only if asked for, as a process for each core could use up its memory."""
        import torch

        return torch.device("cpu") if self.device == "auto" else self.torch_device()

    def uses_bf16(self) -> bool:
        """Whether to compute in bfloat16, which is slower than fp32 on hardware that only emulates it."""
        import torch

        if self.precision != "auto":
            return self.precision == "bf16"
        if self.torch_device().type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return self.torch_device().type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def exact(device: torch.device) -> torch.device:
    """By default a GPU rounds fp32 convolutions to 10 bits, and sums in whatever order its threads end.
    This stops both, for the whole process."""
    import torch

    if device.type == "cuda" and not torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    if device.type == "cuda":
        torch.backends.cudnn.allow_tf32 = False
    return device


def wait_briefly() -> None:
    """For our own processes, before NumPy and torch are imported. Their idle threads spin for 10 ms or more,
    on cores that the other's threads or another process may need; 0.1 ms is as quick."""
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # 2 to this power of cycles


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    import torch

    own = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(own)
