"""How a local worker process starts and ends."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from importlib import import_module
from math import inf
from pathlib import Path

from alveus.runtime.compute import wait_briefly
from alveus.runtime.memory import collect_seldom, give_back_memory, reusing_memory

BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_FOR_LIFE = ExitStack()  # of a worker


def fork_workers_from(module: str) -> None:
    """For our own command: one process imports while this one does, and all later workers are its copies."""
    if sys.platform != "linux":  # where alone a copy of a process with torch is safe
        return
    from multiprocessing import forkserver, resource_tracker

    forkserver.set_forkserver_preload([module])
    resource_tracker.ensure_running()  # first, as it lifts the block on Ctrl-C
    try:
        with _as_the_server_needs():
            forkserver.ensure_running()
    except OSError:  # as when TMPDIR is too long a path for a socket; each worker then imports for itself
        return
    from joblib.externals.loky.backend.context import set_start_method

    set_start_method("forkserver", force=True)
    with _ctrl_c_held():  # torch aborts the process if its import is interrupted
        import_module("torch")


@contextmanager
def _as_the_server_needs() -> Iterator[None]:
    """What the process that is to be copied inherits from this one."""
    own = os.environ.get(BLAS_THREADS)
    os.environ[BLAS_THREADS] = "1"  # or it would start a thread for each core, in every copy too
    package_root = Path(__file__).parents[2]  # as a stray file in the user's folder could pass for a library
    try:
        with _ctrl_c_held(), chdir(package_root):  # this process stops them
            yield
    finally:
        del os.environ[BLAS_THREADS]
        os.environ.update({} if own is None else {BLAS_THREADS: own})


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def threads_of_each(processes: int) -> int:
    """A worker's share of the cores, or the user's own limit if that is lower."""
    import joblib

    limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"))
    share = max(int(joblib.cpu_count()) // processes, 1)
    return min([share, *(int(limit) or share for limit in limits if limit.isdecimal())])


def start_worker(parent: int, threads: int) -> None:
    from joblib.externals.loky import process_executor
    from threadpoolctl import threadpool_limits

    # joblib gives a new process its threads, but not a copy, whose libraries are loaded.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", BLAS_THREADS), str(threads)))
    threadpool_limits(threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    # A worker that goes from scans to training grows. loky would take that for a leak, warn, and restart it.
    process_executor._MAX_MEMORY_LEAK_SIZE = inf
    collect_seldom()
    wait_briefly()
    _FOR_LIFE.enter_context(reusing_memory())
    threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> None:
    """Free this worker's spare memory while it is idle, and stop it once its command is killed, lest it
    write into a run that has been restarted."""
    import psutil

    used, idle = 0.0, 0
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(parent).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
            before, used = used, time.process_time()
            idle = idle + 1 if used - before < 0.002 else 0
            if idle == 10:
                give_back_memory()
    os._exit(1)
