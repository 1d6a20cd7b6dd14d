"""The same function over many items: here, in a process per core, or on a Dask cluster."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import joblib

from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError
from alveus.runtime.progress import track

T = TypeVar("T")
R = TypeVar("R")


def run_jobs(
    function: Callable[[T], R], items: Sequence[T], description: str, compute: Compute
) -> list[R | ScanError]:
    """Each item's result, in order, or the ScanError that it raised."""
    processes = max(1, min(compute.jobs or joblib.cpu_count(), len(items)))
    calls = (joblib.delayed(_attempt)(function, item) for item in items)
    return list(track(joblib.Parallel(processes, return_as="generator")(calls), description, len(items)))


def _attempt(function: Callable[[T], R], item: T) -> R | ScanError:
    try:
        return function(item)
    except ScanError as error:
        return error
