import numpy as np
import pytest
from scipy.stats import norm

from alveus.evaluation.confounds import CALIPER_YEARS, confound_scores, match, subgroup_scores
from alveus.evaluation.decisions import decide
from alveus.evaluation.folds import assign_folds
from tests.tables import make_predictions, make_rows

TWO = ("CN", "AD")


def older_patients(people):
    rows = make_rows(people)
    rows["age"] += 7 * (rows["label"] == "AD")  # one standard deviation
    return rows.assign(fold=assign_folds(rows, 5, 0))


def test_a_planted_confound_is_measured_and_the_others_are_at_chance():
    rows = older_patients({"CN": 400, "AD": 300})
    rows.loc[::50, "age"] = np.nan
    found = {name: scores["auc"]["value"] for name, scores in confound_scores(rows, TWO).items()}
    assert found["age"] == pytest.approx(norm.cdf(0.5**0.5), abs=0.04)
    assert found["together"] == pytest.approx(found["age"], abs=0.02)
    assert max(found["sex"], found["site"], found["quality"]) < 0.56


def test_a_site_for_each_person_predicts_nothing_and_what_is_unknown_is_skipped():
    rows = make_rows({"CN": 20, "AD": 20}, visits=2).assign(age=np.nan, sex="", quality=90.0)
    rows = rows.assign(site=rows["subject"], fold=assign_folds(rows, 5, 0))
    found = confound_scores(rows, TWO)
    assert list(found) == ["site"]
    assert found["site"]["auc"]["value"] == 0.5
    assert confound_scores(rows.assign(site=rows["label"]), TWO)["site"]["auc"]["value"] == 1


def test_matching_balances_age_and_sex_and_uses_nobody_twice():
    matched = match(older_patients({"CN": 150, "MCI": 120, "AD": 80}))
    assert matched["subject"].is_unique
    assert len(matched) > 120
    assert (matched.groupby(["sex", "label"]).size().groupby("sex").nunique() == 1).all()
    assert np.ptp(matched.groupby("label")["age"].mean()) < CALIPER_YEARS / 3


def test_a_model_that_only_reads_age_falls_to_chance_among_matched_people():
    rows = older_patients({"CN": 200, "AD": 200})
    stated = rows["age"].to_numpy() / 150
    found = subgroup_scores(decide(rows, np.c_[1 - stated, stated], TWO), TWO)
    assert found["Women"]["auc"]["value"] > 0.68
    assert found["Matched for age and sex"]["auc"]["value"] == pytest.approx(0.5, abs=0.035)


def test_a_subgroup_without_enough_of_each_class_gets_no_score():
    rows = make_rows({"CN": 20, "AD": 20})
    found = subgroup_scores(make_predictions(rows.assign(site=rows["label"]), TWO), TWO)
    assert found["Site AD"] == {"people": 20}
    assert found["Women"]["people"] + found["Men"]["people"] == 40
