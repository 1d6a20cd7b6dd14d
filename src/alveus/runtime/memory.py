"""How a process manages its memory, where the defaults cost much of its time."""

import atexit
import ctypes
import gc
import mmap
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4  # mallopt's parameters
REUSING = {MMAP_MAX: 0, TRIM_THRESHOLD: -1}  # never map a block of its own, and never shrink the heap
USUAL = {MMAP_MAX: 65536, MMAP_THRESHOLD: 32 << 20, TRIM_THRESHOLD: 64 << 20}  # where glibc settles by itself
HUGE_HEAP = 1 << 30  # bytes of addresses, which take no memory until they are used
_REUSING = threading.Lock()


def collect_seldom() -> None:
    """For our own processes. Collecting torch's millions of objects takes a third of starting and ending."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Within this, glibc keeps what is freed; at the end of the outermost, it gives it back to the system.

    Otherwise every large tensor is fresh pages, whose faults take up to half of a training step.
    """
    if not (libc := _glibc()) or not _REUSING.acquire(blocking=False):
        yield
        return
    try:
        for parameter, value in REUSING.items():
            libc.mallopt(parameter, value)
        _in_huge_pages(libc)
        yield
    finally:
        for parameter, value in USUAL.items():
            libc.mallopt(parameter, value)
        give_back_memory()
        _REUSING.release()


def give_back_memory() -> None:
    if libc := _glibc():
        libc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _in_huge_pages(libc: ctypes.CDLL) -> None:
    """Grow the heap ahead of its use, and ask for large pages there: each saves 511 faults."""
    import resource

    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        return  # some clusters count addresses as memory
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(HUGE_HEAP):
        page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(page, HUGE_HEAP, mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
