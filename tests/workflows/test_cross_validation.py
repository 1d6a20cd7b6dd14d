import shutil
from dataclasses import replace
from heapq import heappop, heappush

import pytest

from alveus.evaluation.folds import assign_folds
from alveus.methods.custom import custom_method
from alveus.methods.linear import Linear
from alveus.runtime.cache import Cache
from alveus.runtime.compute import Compute
from alveus.runtime.jobs import run_jobs
from alveus.training.recipe import Recipe
from alveus.workflows.cross_validation import cross_validate, plan_jobs, split_by_person, turns
from tests.random_labels import grouped_study


class Slow(Linear):
    quick = False


@pytest.mark.parametrize("jobs, workers", [(5, 1), (5, 2), (5, 3), (5, 4), (5, 5), (2, 4), (6, 2), (23, 8)])
def test_workers_that_take_turns_in_order_end_together_and_never_wait(jobs, workers):
    free, done, ends = [0.0] * workers, [0.0] * jobs, [0.0] * jobs
    for job, share in turns(jobs, workers):
        start = heappop(free)
        assert start >= ends[job] - 1e-9
        ends[job], done[job] = start + share - done[job], share
        heappush(free, ends[job])
    assert done == [1] * jobs and max(free) == pytest.approx(max(jobs / workers, 1))


def plans(cohort, folder, **methods):
    study = grouped_study(cohort)
    scans = replace(study.scans, compute=Compute(jobs=2, device="cpu"))
    splits = split_by_person(scans, assign_folds(scans.rows, 3, 0), 0)
    return {name: plan_jobs(name, method, study.task, splits, 0, folder) for name, method in methods.items()}


def test_a_resumed_fold_has_as_many_workers_beside_it_as_at_first(maps_cohort, tmp_path, monkeypatch):
    calls = []

    def record(function, items, *rest, pool=0, **options):
        calls.extend([(pool, len(items))] if pool else [])
        return run_jobs(function, items, "", Compute(1))

    planned = plans(maps_cohort, tmp_path, slow=Slow())
    monkeypatch.setattr("alveus.workflows.cross_validation.run_jobs", record)
    cross_validate(planned)
    shutil.rmtree(planned["slow"][1].sitting.folder)
    cross_validate(planned)
    assert calls == [(2, 4), (2, 1)]


def test_a_fold_that_changes_hands_ends_as_one_that_does_not(maps_cohort, tmp_path, monkeypatch):
    network = replace(custom_method("tests.small_network:Net"), size=16, recipe=Recipe(epochs=4))
    cut = cross_validate(plans(maps_cohort, tmp_path / "cut", own=network))["own"]
    pauses = [Cache(folder).fetch("paused", None, None).facts["seconds"] for folder in tmp_path.glob("cut/*")]
    assert sorted(seconds > 0 for seconds in pauses) == [False, False, True]
    monkeypatch.setattr(
        "alveus.workflows.cross_validation.turns", lambda jobs, _: [(n, 1) for n in range(jobs)]
    )
    whole = cross_validate(plans(maps_cohort, tmp_path / "whole", own=network))["own"]
    assert cut.histories == whole.histories and cut.predictions.equals(whole.predictions)


def test_the_quick_methods_outcomes_are_handed_over_early(maps_cohort, tmp_path):
    early = []
    outcomes = cross_validate(plans(maps_cohort, tmp_path, slow=Slow(), quick=Linear()), early.append)
    assert [list(each) for each in early] == [["quick"]] and list(outcomes) == ["slow", "quick"]
    assert outcomes["slow"].predictions["p_AD"].tolist() == pytest.approx(
        early[0]["quick"].predictions["p_AD"].tolist(), abs=1e-3
    )
