"""How a local worker process starts and ends."""

import os
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from math import inf

from alveus.runtime.compute import wait_briefly
from alveus.runtime.memory import collect_seldom, give_back_memory, reusing_memory

_FOR_LIFE = ExitStack()  # of a worker


def fork_workers_from(module: str) -> None:
    """For our own command: one process imports while this one does, and all later workers are its copies."""
    if sys.platform != "linux":  # where alone a copy of a process with torch is safe
        return
    from multiprocessing import forkserver, resource_tracker

    os.environ["PYTHONSAFEPATH"] = "1"  # or a stray file in the working folder could stand in for a library
    forkserver.set_forkserver_preload([module])
    resource_tracker.ensure_running()  # first, as it lifts the block
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # which they inherit: this process stops them
    try:
        forkserver.ensure_running()
    except OSError:  # as when TMPDIR is too long a path for a socket; each worker then imports for itself
        return
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    from joblib.externals.loky.backend.context import set_start_method

    set_start_method("forkserver", force=True)


def start_worker(parent: int, processes: int) -> None:
    import joblib
    from joblib.externals.loky import process_executor
    from threadpoolctl import threadpool_limits

    # joblib gives a new process its share of the threads, but not a copy, whose libraries are loaded.
    threads = int(os.environ.setdefault("OMP_NUM_THREADS", str(max(joblib.cpu_count() // processes, 1))))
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
