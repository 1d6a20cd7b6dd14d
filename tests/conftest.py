import os
import signal
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests share one cache among themselves, and never touch the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALVEUS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def ctrl_c():
    """As in a terminal. A shell starts a background job, and so all its children, deaf to Ctrl-C."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture(scope="session")
def real_data():
    if "ALVEUS_TEST_DATA" not in os.environ:
        pytest.skip("ALVEUS_TEST_DATA does not name a folder of real scans")
    return Path(os.environ["ALVEUS_TEST_DATA"])


@pytest.fixture(scope="session")
def maps_cohort(private_cache, tmp_path_factory):
    """A table of synthetic gray-matter maps: 8 CN and 8 AD people, four of whom were scanned twice."""
    from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
    from alveus.runtime.compute import Compute

    folder = tmp_path_factory.mktemp("maps")
    return write_synthetic_cohort(
        folder, 8, spacing=4, modality="GM", classes=["CN", "AD"], compute=Compute(1)
    )


@pytest.fixture(scope="session")
def maps_run(maps_cohort, tmp_path_factory):
    import alveus

    return alveus.train(maps_cohort, tmp_path_factory.mktemp("run"), folds=4)
