"""The same function over many items: here, in a process per core, or on a Dask cluster."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from math import inf
from pathlib import Path
from typing import TypeVar

from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError, ScanError
from alveus.runtime.memory import reusing_memory
from alveus.runtime.progress import track
from alveus.runtime.workers import start_worker, threads_of_each

T = TypeVar("T")
R = TypeVar("R")
START_UP_SECONDS = 4  # of a worker process, which must import torch
DIED = "Each process that worked on it died. It may need more memory than there is: try --jobs 1."


def run_jobs(
    function: Callable[[T], R],
    items: Sequence[T],
    description: str,
    compute: Compute,
    seconds: float = inf,
    *,
    pool: int = 0,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[R | ScanError]:
    """Each item's result, in order, or the ScanError that it raised.

    `seconds` is roughly what all the items take on one core. Work that is done before other processes would
    have started stays in this one, so 0 always keeps it here. `pool` keeps that many workers, as they were
    for an earlier call, however few the items. This process calls `meanwhile` once: first, or as soon as
    its local workers are busy.
    """
    here = seconds < START_UP_SECONDS
    processes = 1 if here else pool or min(compute.processes, len(items))
    finished: Iterator[tuple[int, R | ScanError]]
    if compute.cluster and items and not here:
        meanwhile()
        finished = _on_cluster(function, dict(enumerate(items)), compute.cluster)
    elif processes > 1:
        finished = _in_processes(function, dict(enumerate(items)), processes, cache(meanwhile))
    else:
        meanwhile()
        finished = _here(function, items)
    results = dict(track(finished, description, len(items)))
    return [results[index] for index in range(len(items))]


def _attempt(function: Callable[[T], R], index: int, item: T) -> tuple[int, R | ScanError]:
    try:
        return index, function(item)
    except ScanError as error:
        return index, error.with_traceback(None)  # whose frames would keep the scan in memory


def _attempt_in(folder: Path, function: Callable[[T], R], index: int, item: T) -> tuple[int, R | ScanError]:
    """In the caller's working folder, as a setting may name a file there, and a worker began elsewhere."""
    with suppress(OSError):  # on a machine that does not see it
        os.chdir(folder)
    return _attempt(function, index, item)


def _here(function: Callable[[T], R], items: Sequence[T]) -> Iterator[tuple[int, R | ScanError]]:
    with reusing_memory():
        for index, item in enumerate(items):
            yield _attempt(function, index, item)


def _in_processes(
    function: Callable[[T], R], pending: dict[int, T], processes: int, meanwhile: Callable[[], object]
) -> Iterator[tuple[int, R | ScanError]]:
    """When a worker dies, the items that were under way run again singly, to find the one to blame."""
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    suspects: list[int] = []
    while pending:
        alone = suspects.pop(0) if suspects else None
        items = dict(pending) if alone is None else {alone: pending[alone]}
        try:
            results = _dispatch(function, items, processes)
            with _stopping(results):
                meanwhile()
            for index, result in results:
                del pending[index]
                yield index, result
        except TerminatedWorkerError:
            if alone is None:
                suspects = list(pending)[:processes]
            else:
                del pending[alone]
                yield alone, ScanError(DIED)


def _dispatch(
    function: Callable[[T], R], items: dict[int, T], processes: int
) -> Generator[tuple[int, R | ScanError], None, None]:
    """Calls with the same number of processes share their workers."""
    from joblib import Parallel, delayed, parallel_config

    threads = threads_of_each(processes)
    tied = {"initializer": start_worker, "initargs": (os.getpid(), threads)}
    with parallel_config("loky", inner_max_num_threads=threads):
        parallel = Parallel(processes, return_as="generator_unordered", batch_size=1, **tied)
    attempt = partial(_attempt_in, Path.cwd(), function)
    return parallel(delayed(attempt)(*each) for each in items.items())


@contextmanager
def _stopping(results: Generator) -> Iterator[None]:
    """A fault in this process stops the workers."""
    try:
        yield
    except BaseException as error:
        results.throw(error)  # which raises it again


def _on_cluster(
    function: Callable[[T], R], items: dict[int, T], address: str
) -> Iterator[tuple[int, R | ScanError]]:
    """Dask hands a dead worker's item to another. joblib's Dask back end can lose it instead."""
    from distributed import Client, KilledWorker, as_completed

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AlveusError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or drop --cluster."
        ) from error
    with client:
        # As one callable, since Dask would look into the arguments and take their dataclasses apart.
        attempt = partial(_attempt_in, Path.cwd(), function)
        futures = {client.submit(partial(attempt, *each), pure=False): each[0] for each in items.items()}
        for future in as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except KilledWorker:
                yield futures[future], ScanError(DIED)
