"""Reuse of freed memory, for work that makes and drops the same large arrays over and over."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4  # mallopt's parameters
REUSING = {MMAP_MAX: 0, TRIM_THRESHOLD: -1}  # never map a block of its own, and never shrink the heap
USUAL = {MMAP_MAX: 65536, MMAP_THRESHOLD: 32 << 20, TRIM_THRESHOLD: 64 << 20}  # where glibc settles by itself


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Within this, glibc keeps what is freed; at the end, it gives it back to the system.

    Otherwise every large tensor is fresh pages, whose faults take up to half of a training step.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    try:
        for parameter, value in REUSING.items():
            libc.mallopt(parameter, value)
        yield
    finally:
        for parameter, value in USUAL.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)
