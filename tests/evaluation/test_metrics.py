import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn import metrics as reference

from alveus.evaluation import metrics
from alveus.evaluation.decisions import decide
from alveus.evaluation.metrics import auc, interval, resample, score
from alveus.runtime.files import to_json
from tests.tables import make_predictions, make_rows

TWO, THREE = ("CN", "AD"), ("CN", "MCI", "AD")


def test_the_table_of_the_vecnn_paper_is_reproduced():
    matrix = [[63, 13, 0], [4, 99, 2], [3, 5, 40]]
    called = np.repeat(np.tile(np.arange(3), 3), np.ravel(matrix))
    found = score(decide(make_rows({"CN": 76, "MCI": 105, "AD": 48}), np.eye(3)[called], THREE), THREE)
    assert found["confusion_matrix"] == matrix
    published = {
        "one_vs_rest_accuracy": [91.27, 89.52, 95.63],
        "sensitivity": [82.89, 94.29, 83.33],
        "specificity": [95.42, 85.48, 98.90],
        "precision": [90.00, 84.62, 95.24],
    }
    for metric, values in published.items():
        assert [round(100 * found["per_class"][name][metric]["value"], 2) for name in THREE] == values
    overall = [found[name]["value"] for name in ("accuracy", "sensitivity", "specificity", "precision")]
    assert overall == pytest.approx([0.8821, 0.8684, 0.9327, 0.8995], abs=5e-5)


@pytest.mark.parametrize("classes", [TWO, THREE])
def test_metrics_agree_with_scikit_learn(classes):
    predictions = make_predictions(make_rows(dict(zip(classes, (40, 17, 25), strict=False))), classes)
    labels, called = (pd.Index(classes).get_indexer(predictions[name]) for name in ("label", "predicted"))
    stated = predictions.filter(like="p_").to_numpy()
    average = "binary" if classes == TWO else "macro"
    expected = {
        "auc": reference.roc_auc_score(labels, stated[:, 1] if classes == TWO else stated, multi_class="ovr"),
        "accuracy": reference.accuracy_score(labels, called),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, called),
        "sensitivity": reference.recall_score(labels, called, average=average),
        "precision": reference.precision_score(labels, called, average=average),
        "f1": reference.f1_score(labels, called, average=average),
    }
    if classes == TWO:
        weights = 1 / np.bincount(labels)[labels]
        expected["brier"] = reference.brier_score_loss(labels, stated[:, 1])
        expected["balanced_brier"] = reference.brier_score_loss(labels, stated[:, 1], sample_weight=weights)
        expected["specificity"] = reference.recall_score(labels, called, pos_label=0)
    found = score(predictions, classes)
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_auc_handles_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    labels, stated, weights = random.integers(2, size=60), random.random(60).round(1), random.random(60)
    expected = reference.roc_auc_score(labels, stated, sample_weight=weights)
    assert auc(labels, np.c_[1 - stated, stated], weights) == pytest.approx(expected)


def test_intervals_cover_the_true_auc_about_95_times_in_100():
    rows = make_rows({"CN": 50, "AD": 40})
    found = [
        interval(resample(make_predictions(rows, TWO, 1, seed), TWO, draws=300)["auc"]) for seed in range(80)
    ]
    assert 0.87 <= np.mean([one["low"] < norm.cdf(0.5**0.5) < one["high"] for one in found]) < 1


def test_copies_of_a_visit_do_not_narrow_an_interval(monkeypatch):
    once = make_predictions(make_rows({"CN": 20, "AD": 20}), TWO)
    expected = score(once, TWO)["auc"]
    monkeypatch.setattr(metrics, "CELLS_AT_ONCE", 50_000)  # nor does working in blocks change it
    found = score(pd.concat([once.assign(visit=once["visit"] * 5 + copy) for copy in range(5)]), TWO)
    assert found["all_visits"]["visits"] == 200
    assert found["all_visits"]["auc"] == pytest.approx(expected)


def test_the_headline_is_each_persons_earliest_visit():
    rows = make_rows({"CN": 3, "AD": 3}, visits=2)
    called = (rows["label"] == "AD") == (rows["visit"] % 2 == 0)  # right at first, wrong later
    found = score(decide(rows, np.eye(2)[called.astype(int)], TWO)[::-1], TWO)
    assert (found["accuracy"]["value"], found["all_visits"]["accuracy"]["value"]) == (1, 0.5)


def test_an_absent_class_leaves_undefined_only_what_needs_it():
    controls = json.loads(to_json(score(make_predictions(make_rows({"CN": 20}), TWO), TWO)))
    assert controls["auc"] == controls["sensitivity"] == {"value": None, "low": None, "high": None}
    assert controls["specificity"] == controls["accuracy"]
    found = score(make_predictions(make_rows({"CN": 20, "AD": 20}), THREE), THREE)
    assert found["auc"]["value"] == pytest.approx(
        np.mean([found["per_class"][c]["auc"]["value"] for c in TWO])
    )


def test_a_visit_pools_its_scans_without_those_that_failed():
    rows = make_rows({"CN": 2}, scans=3).set_axis(range(10, 16))
    stated = np.array([0.1, 0.6, 0.6, 0.9, np.nan, 0.5])
    found = decide(rows, np.c_[1 - stated, stated], TWO)
    assert list(found["predicted"]) == ["CN", "CN", "CN", "AD", "", "AD"]
    np.testing.assert_allclose(found["p_AD"], [1.3 / 3] * 3 + [0.7, np.nan, 0.7])
