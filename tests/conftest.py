import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests share one cache among themselves, and never touch the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALVEUS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if "ALVEUS_TEST_DATA" not in os.environ:
        pytest.skip("ALVEUS_TEST_DATA does not name a folder of real scans")
    return Path(os.environ["ALVEUS_TEST_DATA"])
