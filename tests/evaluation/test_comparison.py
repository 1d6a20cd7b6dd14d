import numpy as np
import pandas as pd
import pytest

from alveus.evaluation.comparison import compare, shuffle_labels, shuffled_control
from alveus.evaluation.metrics import score
from tests.tables import make_predictions, make_rows

TWO = ("CN", "AD")
ROWS = make_rows({"CN": 50, "AD": 50})


def test_equally_good_methods_are_mostly_within_noise():
    pairs = [[make_predictions(ROWS, TWO, 1, seed + side) for side in (0, 100)] for seed in range(15)]
    assert sum(compare(*pair, TWO)["auc"]["within_noise"] for pair in pairs) >= 13


def test_pairing_finds_a_gain_that_separate_intervals_hide():
    better, worse = make_predictions(ROWS, TWO, 1.1), make_predictions(ROWS, TWO, 1.0)  # with the same noise
    one, other = score(better, TWO)["auc"], score(worse, TWO)["auc"]
    found = compare(better.sample(frac=1, random_state=0), worse, TWO)["auc"]
    assert one["low"] < other["value"]
    assert found["value"] == pytest.approx(one["value"] - other["value"])
    assert found["low"] > 0
    assert not found["within_noise"]


def test_only_people_whom_both_methods_scored_are_compared():
    predictions = make_predictions(ROWS, TWO)
    found = compare(predictions[10:], predictions[:-10], TWO)
    assert found["people"] == 80
    assert found["auc"] == {"value": 0, "low": 0, "high": 0, "within_noise": True}


def test_repeats_are_averaged_and_are_not_taken_for_more_people():
    one, other = make_predictions(ROWS, TWO, 1.5, 1), make_predictions(ROWS, TWO, 1, 2)
    copies = [pd.concat([table.assign(repeat=number) for number in (1, 2, 3)]) for table in (one, other)]
    assert compare(*copies, TWO)["auc"] == pytest.approx(compare(one, other, TWO)["auc"])
    both = score(pd.concat([one.assign(repeat=1), other.assign(repeat=2)]), TWO)
    assert (both["people"], both["repeats"]) == (100, 2)
    assert both["auc"]["value"] == pytest.approx(
        np.mean([score(t, TWO)["auc"]["value"] for t in (one, other)])
    )


def test_shuffling_moves_whole_histories_between_people():
    rows = make_rows({"CN": 20, "AD": 20}, visits=2, scans=2)
    rows.loc[rows["visit"].isin([1, 3, 5]), "label"] = "AD"
    shuffled = shuffle_labels(rows, 0)
    before, after = (table.groupby("subject")["label"].agg(tuple) for table in (rows, shuffled))
    assert sorted(before) == sorted(after)
    assert 0.3 < (before != after).mean() < 0.8
    assert shuffled.groupby("visit")["label"].nunique().max() == 1


def test_the_permutation_p_value_counts_the_real_run():
    assert shuffled_control(0.8, [0.5, 0.4, 0.8, 0.3])["p_value"] == 2 / 5
