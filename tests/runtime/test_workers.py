"""Forked workers, from a process of their own, as they change how all its later workers start."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from alveus.runtime.workers import threads_of_each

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
    return subprocess.Popen(
        command, cwd=folder, env=environment, stdout=PIPE, stderr=PIPE, text=True, start_new_session=True
    )


def at_work(command, folder):
    while len(names := list(folder.iterdir())) < 2 and command.poll() is None:
        time.sleep(0.05)
    return len(names) == 2


def test_they_come_with_torch_and_their_share_of_threads_and_are_replaced_when_they_die(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit")
    script = """
before = dict(os.environ), Path.cwd()
fork_workers_from("alveus.cli.preload")
assert (dict(os.environ), Path.cwd()) == before
print(run_jobs(partial(die_once_at_three, Path("died")), range(5), "", Compute(jobs=2)))
print(run_jobs(threads_of_torch, range(2), "", Compute(jobs=2)))
"""
    output = started(script, tmp_path, LOKY_MAX_CPU_COUNT="2", OMP_NUM_THREADS="64").communicate(timeout=100)[
        0
    ]
    assert output.splitlines() == ["[0, 1, 4, 9, 16]", "[1, 1]"]


def test_a_temporary_folder_with_a_long_name_does_no_harm(tmp_path):
    (long := tmp_path / ("x" * 120)).mkdir()
    script = 'fork_workers_from("wave"); print(run_jobs(refuse_three, range(3), "", Compute(jobs=2)))'
    assert started(script, tmp_path, TMPDIR=str(long)).communicate(timeout=100)[0] == "[0, 1, 4]\n"


@pytest.mark.parametrize("first", ["", 'fork_workers_from("wave")'])
def test_they_end_when_their_command_is_killed(first, tmp_path):
    script = f'{first}\nrun_jobs(report_and_wait, [Path.cwd()] * 2, "", Compute(jobs=2))'
    with started(script, tmp_path) as command:
        assert at_work(command, tmp_path)
        command.kill()
        assert command.communicate(timeout=10)[0] == ""  # whose pipe any worker would hold open


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_them_without_a_word(tmp_path):
    script = """
fork_workers_from("wave")
try:
    run_jobs(report_and_wait, [Path.cwd()] * 2, "", Compute(jobs=2))
except KeyboardInterrupt:
    print("stopped")
"""
    with started(script, tmp_path) as command:
        assert at_work(command, tmp_path)
        os.killpg(command.pid, signal.SIGINT)
        output, errors = command.communicate(timeout=20)
    assert output == "stopped\n"
    assert "Traceback" not in errors


@pytest.mark.parametrize(("limit", "threads"), [("", 4), ("0", 4), ("4,2", 4), ("64", 4), ("3", 3)])
def test_a_users_limit_on_threads_can_only_lower_a_workers_share(limit, threads, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert threads_of_each(2) == threads
