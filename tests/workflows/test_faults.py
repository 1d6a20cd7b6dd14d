"""Whatever dies on the way, a run ends with the predictions of an undisturbed one."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from distributed import LocalCluster

import alveus
from alveus.runtime.errors import AlveusError

METHOD = "tests.small_network:Net"
OPTIONS = {"method": METHOD, "folds": 2, "epochs": 5, "set": ["size=16"], "jobs": 1, "precision": "fp32"}
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def undisturbed(maps_cohort, tmp_path_factory):
    """On one thread, as the other processes will be, since the order of a sum changes its last digits."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    run, cache = (tmp_path_factory.mktemp(name) for name in ("undisturbed", "cache"))
    yield alveus.train(maps_cohort, run, cache=cache, **OPTIONS).predictions()
    torch.set_num_threads(threads)


def test_a_killed_command_resumes(undisturbed, maps_cohort, tmp_path):
    steps = np.random.default_rng(0).integers(3, 7, size=2)  # one falls in each fold
    (tmp_path / "kills").write_text("\n".join(map(str, steps)))
    command = [sys.executable, "-m", "alveus", "train", maps_cohort, "--out", tmp_path / "run"]
    command += f"--method {METHOD} --folds 2 --epochs 5 --set size=16 --jobs 1 --precision fp32".split()
    environment = os.environ | {"KILL_AT": str(tmp_path / "kills"), "OMP_NUM_THREADS": "1"}
    for _ in steps:
        assert subprocess.run(command, env=environment, cwd=ROOT).returncode == -signal.SIGKILL
    with pytest.raises(AlveusError, match="not finished"):
        alveus.predict(tmp_path / "run", maps_cohort, tmp_path / "out")
    with pytest.raises(AlveusError, match="an unfinished run with other"):
        alveus.train(maps_cohort, tmp_path / "run", **OPTIONS | {"epochs": 6})
    assert alveus.train(maps_cohort, tmp_path / "run", **OPTIONS).predictions().equals(undisturbed)


def test_a_command_killed_from_outside_at_random_points_resumes(maps_cohort, tmp_path):
    """Two workers share three folds, so one fold changes hands. The cache starts empty."""
    options = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "cwd": ROOT}

    def start(name):
        command = [sys.executable, "-m", "alveus", "train", maps_cohort, "--out", tmp_path / name / "run"]
        command += f"--method {METHOD} --folds 3 --epochs 30 --set size=16 --jobs 2 --precision fp32".split()
        return subprocess.Popen([*command, "--cache", tmp_path / name / "cache"], **options)

    random = np.random.default_rng(0)
    for stage in ("cache", "run/.unfinished/*/epoch.pt", "run/tests*/model"):
        process = start("killed")
        while not any(tmp_path.glob(f"killed/{stage}")) and process.poll() is None:
            time.sleep(0.005)
        time.sleep(random.uniform(0, 0.1))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert start("killed").wait() == start("calm").wait() == 0
    killed, calm = (sorted(tmp_path.glob(f"{name}/run/*/predictions.tsv")) for name in ("killed", "calm"))
    assert len(calm) == 3 and [file.read_text() for file in killed] == [file.read_text() for file in calm]


def test_a_cluster_that_loses_a_worker_gives_the_local_result(undisturbed, maps_cohort, tmp_path):
    (tmp_path / "kills").write_text("4")
    environment = {"KILL_AT": str(tmp_path / "kills"), "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        env=environment,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
    ) as cluster:
        options = OPTIONS | {"cluster": cluster.scheduler_address, "cache": tmp_path / "cache"}
        found = alveus.train(maps_cohort, tmp_path / "run", **options).predictions()
    assert (tmp_path / "kills").read_text() == ""
    assert found.equals(undisturbed)


@pytest.mark.skipif(sys.platform != "linux", reason="Workers are forked only there")
@pytest.mark.usefixtures("ctrl_c")
def test_forked_workers_stop_quietly_at_ctrl_c_and_give_the_same_result(undisturbed, maps_cohort, tmp_path):
    command = [sys.executable, "-m", "alveus", "train", maps_cohort, "--out", tmp_path / "run"]
    command += f"--method {METHOD} --folds 2 --epochs 5 --set size=16 --jobs 2 --precision fp32".split()
    options = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "cwd": ROOT, "stderr": subprocess.PIPE}
    early = psutil.Popen(command, start_new_session=True, **options)
    while b"libtorch" not in Path(f"/proc/{early.pid}/maps").read_bytes() and early.poll() is None:
        time.sleep(0.01)
    assert early.children()
    os.killpg(early.pid, signal.SIGINT)
    assert early.communicate(timeout=60)[1] == b"alveus: Stopped. The same command resumes.\n"
    subprocess.run(command, check=True, **options)
    assert alveus.train(maps_cohort, tmp_path / "run", **OPTIONS).predictions().equals(undisturbed)
