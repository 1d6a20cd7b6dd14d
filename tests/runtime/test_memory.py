import platform
import subprocess
import sys

import pytest

SCRIPT = """
import numpy, psutil
from alveus.runtime.memory import reusing_memory

def resident():
    print(psutil.Process().memory_info().rss / 1e6)

resident()
with reusing_memory():
    with reusing_memory():
        numpy.ones(25_000_000)
    resident()
resident()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_freed_memory_is_kept_until_the_outermost_end():
    before, within, after = map(float, subprocess.check_output([sys.executable, "-c", SCRIPT]).split())
    assert within > before + 150 and after < before + 50
