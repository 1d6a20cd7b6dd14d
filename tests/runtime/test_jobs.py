import os
import time
from functools import partial
from pathlib import Path

import pytest

from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError, ScanError
from alveus.runtime.jobs import run_jobs
from tests.work import die_at_three, die_once_at_three, grow, process_id, refuse_three, wait_for


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_bad_item_fails_alone_and_order_is_kept(jobs):
    results = run_jobs(refuse_three, range(6), "", Compute(jobs=jobs))
    assert str(results.pop(3)) == "not three"
    assert results == [0, 1, 4, 16, 25]


@pytest.mark.parametrize("seconds, stays", [(0, True), (1, True), (60, False)])
def test_only_long_work_goes_to_other_processes(seconds, stays):
    workers = run_jobs(process_id, range(4), "", Compute(jobs=2), seconds)
    assert [worker == os.getpid() for worker in workers] == [stays] * 4


def test_workers_follow_the_caller_to_another_folder(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "weights").write_text(name)
        monkeypatch.chdir(tmp_path / name)
        assert run_jobs(Path.read_text, [Path("weights")] * 2, "", Compute(jobs=2)) == [name] * 2


def test_this_process_works_while_its_workers_do(tmp_path):
    awaited = tmp_path / "meanwhile"
    assert all(run_jobs(wait_for, [awaited] * 2, "", Compute(jobs=2), meanwhile=awaited.touch))


def test_a_fault_in_this_process_stops_the_workers(tmp_path):
    def fail():
        raise AlveusError("meanwhile")

    with pytest.raises(AlveusError, match="meanwhile") as held:
        run_jobs(wait_for, [tmp_path, tmp_path / "go"], "", Compute(jobs=2), meanwhile=fail)
    (tmp_path / "go").touch()
    time.sleep(0.5)
    assert held.traceback and not (tmp_path / "go.seen").exists()


def test_a_worker_that_grows_is_kept():
    assert len(set(run_jobs(grow, [0, 0, 400, 400, 0, 0, 0, 0], "", Compute(jobs=2)))) <= 2


def test_a_worker_that_dies_once_loses_nothing(tmp_path):
    results = run_jobs(partial(die_once_at_three, tmp_path / "died"), range(6), "", Compute(jobs=2))
    assert results == [0, 1, 4, 9, 16, 25]
    assert int((tmp_path / "died").read_text()) != os.getpid()


def test_an_item_that_always_kills_its_worker_fails_alone():
    results = run_jobs(die_at_three, range(6), "", Compute(jobs=2))
    assert isinstance(results.pop(3), ScanError)
    assert results == [0, 1, 4, 16, 25]


@pytest.mark.parametrize("options", [{"jobs": 0}, {"precision": "fp8"}, {"device": "abacus"}])
def test_impossible_options_are_refused_by_name(options):
    with pytest.raises(AlveusError, match=f"--{next(iter(options))}"):
        Compute(**options).torch_device()
