"""The published recipes of RepBoTNet-CESA and VECNN, and the settings that only they use."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from alveus.methods.method import Task
from alveus.methods.registry import find_method
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.views.scans import Scans
from alveus.workflows.cross_validation import Split, plan_jobs

TASK = Task(("CN", "AD"), "GM")


def scans(people, labels, **more):
    rows = pd.DataFrame({"subject": list(people), "label": labels, "visit": range(len(people))})
    return Scans(rows.assign(key=rows.index, pet_key="", age=70, sex="", **more), Compute(1))


def test_repbotnets_recipe_has_the_papers_numbers():
    method = find_method("repbotnet-cesa", "paper")
    recipe = method.recipe
    assert (recipe.optimiser, recipe.momentum, recipe.weight_decay) == ("sgd", 0.9, 1e-4)
    assert (recipe.epochs, recipe.batch, recipe.keep, recipe.patience) == (40, 4, "accuracy", 0)
    rates = [recipe.rate(epoch, 0.5) for epoch in (0, 9, 10, 20, 39)]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-5, 1e-6, 1e-7])
    assert method.view().grid().shape == (128, 137, 128)
    assert (method.minimum_quality, method.weights, method.augment) == (70, "scans", ("none",))
    assert not (method.standardise or method.smoothing or method.start_shallow)


def test_vecnns_recipe_has_the_papers_numbers():
    method = find_method("vecnn", "paper")
    recipe = method.recipe
    assert recipe.optimiser == "adamw"
    assert (recipe.epochs, recipe.batch, recipe.patience) == (150, 16, 0)
    rates = np.array([recipe.rate(epoch, 0.5) for epoch in range(150)])
    assert rates == pytest.approx(5e-5 * 0.98 ** np.arange(150))
    assert method.view().grid().shape == (112, 112, 112)
    assert (method.content, method.enhance, method.weights) == ("brain", True, "classes")
    assert set(method.augment) == {"flip", "affine", "elastic", "blur", "motion", "ghosting", "noise"}
    assert not (method.standardise or method.smoothing or method.start_shallow)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [("scans", [1, 1, 1, 1]), ("classes", [2 / 3, 2 / 3, 2 / 3, 2]), ("people", [0.5, 0.5, 1, 2])],
)
def test_the_loss_counts_scans_classes_or_people_equally(weights, expected):
    train = scans("aabc", ["CN", "CN", "CN", "AD"])
    lesson = replace(find_method("vecnn"), weights=weights).lesson(TASK, train, train)
    examples = np.sort(lesson.draw(np.random.default_rng(0)), order="row")
    assert examples["weight"] == pytest.approx(expected)
    assert lesson.train.labels.tolist() == [0, 0, 0, 1]


def test_a_scan_under_the_minimum_quality_is_neither_learned_from_nor_tested(tmp_path):
    part = scans("abcd", ["CN", "CN", "AD", "AD"], quality=[69.9, 70, 95, np.nan])
    method, splits = find_method("repbotnet-cesa", "paper"), [Split(1, part, part, part)]
    (job,) = plan_jobs("strict", method, TASK, splits, 0, tmp_path)
    for kept in (job.split.train, job.split.validation, job.split.test):
        assert list(kept.rows["subject"]) == ["b", "c", "d"]
    with pytest.raises(AlveusError, match="quality 80 or more"):
        plan_jobs("stricter", replace(method, minimum_quality=80), TASK, splits, 0, tmp_path)
