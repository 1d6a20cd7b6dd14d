from contextlib import contextmanager

import pytest


@contextmanager
def files_of_at_most(size):
    """The system itself then refuses a write in mid-file, as on a full disk, whichever library makes it."""
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
