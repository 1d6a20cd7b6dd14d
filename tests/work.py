"""Work for other processes, which must be able to import it."""

import os
import sys
import time

from alveus.runtime.errors import ScanError

KEPT = []


def process_id(_):
    return os.getpid()


def grow(megabytes):
    """And take long enough for the worker's memory to be looked at."""
    KEPT[:] = [b"x" * (megabytes << 20)]
    time.sleep(1.1 if megabytes else 0.2)
    return os.getpid()


def refuse_three(number):
    if number == 3:
        raise ScanError("not three")
    return number**2


def die_at_three(number):
    if number == 3:
        os._exit(1)
    return number**2


def die_once_at_three(record, number):
    if number == 3 and not record.exists():
        record.write_text(str(os.getpid()))
        os._exit(1)
    return number**2


def wait_for(path):
    """Whether it appears within ten seconds. If so, a file beside it says that it was seen."""
    for _ in range(200):
        if path.exists():
            path.with_suffix(".seen").touch()
            return True
        time.sleep(0.05)
    return False


def threads_of_torch(_):
    """If it is imported already."""
    return sys.modules["torch"].get_num_threads() if "torch" in sys.modules else None


def report_and_wait(folder):
    (folder / str(os.getpid())).touch()
    time.sleep(60)
