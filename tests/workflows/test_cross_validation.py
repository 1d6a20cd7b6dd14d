import shutil
from dataclasses import replace

import pytest

from alveus.evaluation.folds import assign_folds
from alveus.methods.linear import Linear
from alveus.runtime.compute import Compute
from alveus.runtime.jobs import run_jobs
from alveus.workflows.cross_validation import cross_validate, plan_jobs, shifts, split_by_person
from tests.random_labels import grouped_study


class Slow(Linear):
    quick = False


@pytest.mark.parametrize(
    "jobs, processes, sizes",
    [(5, 1, [5]), (5, 2, [4, 1]), (5, 4, [4, 1]), (5, 16, [5]), (6, 2, [6]), (7, 4, [7]), (10, 8, [8, 2])],
)
def test_the_last_jobs_run_apart_only_if_each_gains_cores(jobs, processes, sizes):
    found = shifts(range(jobs), processes)
    assert [len(shift) for shift in found] == sizes
    assert [job for shift in found for job in shift] == list(range(jobs))


def test_a_resumed_fold_shares_the_cores_as_it_did_at_first(maps_cohort, tmp_path, monkeypatch):
    side_by_side = []

    def count(function, items, *rest, **options):
        side_by_side.extend([len(items)] if items else [])
        return run_jobs(function, items, "", Compute(1))

    study = grouped_study(maps_cohort)
    scans = replace(study.scans, compute=Compute(jobs=2, device="cpu"))
    splits = split_by_person(scans, assign_folds(scans.rows, 3, 0), 0)
    jobs = plan_jobs("slow", Slow(), study.task, splits, 0, tmp_path)
    monkeypatch.setattr("alveus.workflows.cross_validation.run_jobs", count)
    cross_validate({"slow": jobs})
    shutil.rmtree(jobs[1].sitting.folder)
    cross_validate({"slow": jobs})
    assert side_by_side == [2, 1, 2]
