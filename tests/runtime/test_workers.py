"""Forked workers, from a process of their own, as they change how all its later workers start."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Workers are forked only there")
START = """
from functools import partial
from pathlib import Path
from alveus.runtime.compute import Compute
from alveus.runtime.jobs import run_jobs
from alveus.runtime.workers import fork_workers_from
from tests.work import *
"""


def started(script, folder, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment |= {"PYTHONPATH": str(Path(__file__).parents[2]), **variables}
    command = [sys.executable, "-P", "-c", START + script]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def test_they_come_with_torch_and_their_share_of_threads_and_are_replaced_when_they_die(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit")
    script = """
fork_workers_from("torch")
print(run_jobs(partial(die_once_at_three, Path("died")), range(5), "", Compute(jobs=2)))
print(run_jobs(threads_of_torch, range(2), "", Compute(jobs=2)))
"""
    output = started(script, tmp_path, LOKY_MAX_CPU_COUNT="2").communicate(timeout=100)[0]
    assert output.splitlines() == ["[0, 1, 4, 9, 16]", "[1, 1]"]


def test_a_temporary_folder_with_a_long_name_does_no_harm(tmp_path):
    (long := tmp_path / ("x" * 120)).mkdir()
    script = 'fork_workers_from("wave"); print(run_jobs(refuse_three, range(3), "", Compute(jobs=2)))'
    assert started(script, tmp_path, TMPDIR=str(long)).communicate(timeout=100)[0] == "[0, 1, 4]\n"


@pytest.mark.parametrize("first", ["", 'fork_workers_from("wave")'])
def test_they_end_when_their_command_is_killed(first, tmp_path):
    script = f'{first}\nrun_jobs(report_and_wait, [Path.cwd()] * 2, "", Compute(jobs=2))'
    with started(script, tmp_path) as command:
        while len(names := list(tmp_path.iterdir())) < 2 and command.poll() is None:
            time.sleep(0.05)
        assert len(names) == 2
        command.kill()
        assert command.communicate(timeout=10)[0] == ""  # whose pipe any worker would hold open
