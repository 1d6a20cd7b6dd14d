import shutil
from dataclasses import replace

import pytest

from alveus.evaluation.folds import assign_folds
from alveus.methods.linear import Linear
from alveus.runtime.compute import Compute
from alveus.runtime.jobs import run_jobs
from alveus.workflows.cross_validation import cross_validate, plan_jobs, shares, split_by_person
from tests.random_labels import grouped_study


class Slow(Linear):
    quick = False


@pytest.mark.parametrize(
    "jobs, processes, last",
    [
        (5, 1, [1]),
        (5, 2, [2]),
        (5, 4, [4]),
        (5, 5, [1] * 5),
        (6, 2, [1, 1]),
        (7, 4, [1] * 3),
        (10, 8, [4, 4]),
    ],
)
def test_the_last_round_shares_all_the_cores(jobs, processes, last):
    assert shares(jobs, processes) == [1] * (jobs - len(last)) + last


def plans(cohort, folder, **methods):
    study = grouped_study(cohort)
    scans = replace(study.scans, compute=Compute(jobs=2, device="cpu"))
    splits = split_by_person(scans, assign_folds(scans.rows, 3, 0), 0)
    return {name: plan_jobs(name, method, study.task, splits, 0, folder) for name, method in methods.items()}


def test_a_resumed_fold_shares_the_cores_as_it_did_at_first(maps_cohort, tmp_path, monkeypatch):
    calls = []

    def record(function, items, *rest, pool=0, **options):
        calls.extend([(pool, [workers for _, workers in items])] if pool else [])
        return run_jobs(function, items, "", Compute(1))

    planned = plans(maps_cohort, tmp_path, slow=Slow())
    monkeypatch.setattr("alveus.workflows.cross_validation.run_jobs", record)
    for lost in planned["slow"][1:]:
        cross_validate(planned)
        shutil.rmtree(lost.sitting.folder)
    cross_validate(planned)
    assert calls == [(2, [1, 1, 2]), (2, [1]), (2, [2])]


def test_the_quick_methods_outcomes_are_handed_over_early(maps_cohort, tmp_path):
    early = []
    outcomes = cross_validate(plans(maps_cohort, tmp_path, slow=Slow(), quick=Linear()), early.append)
    assert [list(each) for each in early] == [["quick"]] and list(outcomes) == ["slow", "quick"]
    assert outcomes["slow"].predictions["p_AD"].tolist() == pytest.approx(
        early[0]["quick"].predictions["p_AD"].tolist(), abs=1e-3
    )
