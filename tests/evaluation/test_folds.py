import numpy as np
import pandas as pd
import pytest

from alveus.evaluation.folds import assign_folds, hold_out, require_apart, row_weights
from alveus.runtime.errors import AlveusError
from tests.tables import make_rows


def with_converters(seed):
    random = np.random.default_rng(seed)
    rows = make_rows({"CN": random.integers(8, 30), "MCI": random.integers(12, 30)}, visits=2, scans=2)
    converters = random.choice(rows["subject"][rows["label"] == "MCI"].unique(), 5, replace=False)
    rows.loc[rows["subject"].isin(converters) & (rows["visit"] % 2 == 1), "label"] = "AD"
    return rows


@pytest.mark.parametrize("seed", range(5))
def test_people_stay_whole_and_every_split_has_every_class(seed):
    rows = with_converters(seed)
    rows["fold"] = assign_folds(rows, 5, seed)
    assert (rows.groupby("subject")["fold"].nunique() == 1).all()
    assert (rows.groupby("fold")["label"].nunique() == 3).all()
    assert np.ptp(rows.groupby("fold")["subject"].nunique()) <= 1
    held = hold_out(rows, 0.15, seed)
    require_apart(rows[held], rows[~held])
    assert set(rows["label"][held]) == set(rows["label"][~held]) == {"CN", "MCI", "AD"}


def test_folds_follow_the_seed_and_not_the_order_of_rows():
    rows = make_rows({"CN": 23, "AD": 11}, visits=2)
    folds = assign_folds(rows, 5, 1)
    shuffled = rows.sample(frac=1, random_state=0)
    assert (assign_folds(shuffled, 5, 1) == folds[shuffled.index]).all()
    assert (assign_folds(rows, 5, 2) != folds).any()
    assert (np.ptp(pd.crosstab(folds[::2], rows["label"][::2].to_numpy()).to_numpy(), axis=0) <= 1).all()


def test_validation_takes_its_share_of_each_class():
    rows = make_rows({"CN": 40, "AD": 2})
    assert rows["label"][hold_out(rows, 0.2, 0)].value_counts().to_dict() == {"CN": 8, "AD": 1}
    with pytest.raises(AlveusError, match="class AD"):
        hold_out(rows[:-1], 0.2, 0)


def test_a_fold_column_is_kept_in_numeric_order_and_checked_for_leaks():
    rows = make_rows({"CN": 12, "AD": 12}, scans=2)
    wanted = rows["visit"] % 12 + 1
    rows["fold"] = wanted.astype(str)
    assert (assign_folds(rows, 5, 0) == wanted).all()
    rows.loc[1, "fold"] = "7"
    with pytest.raises(AlveusError, match=r"s0000.*scan1.nii.gz in fold 7"):
        assign_folds(rows, 5, 0)
    rows.loc[1, "fold"] = ""
    with pytest.raises(AlveusError, match="empty for scan1"):
        assign_folds(rows, 5, 0)


def test_leaving_a_site_out_keeps_someone_who_moved_with_their_first_site():
    rows = make_rows({"CN": 15, "AD": 15}, visits=2)
    first_site = rows["site"].copy()
    rows.loc[1, "site"] = "elsewhere"
    assert (
        assign_folds(rows, 5, 0, by_site=True) == first_site.map({"north": 1, "south": 2, "west": 3})
    ).all()
    with pytest.raises(AlveusError, match="left to train on"):
        assign_folds(rows.assign(site=rows["label"]), 5, 0, by_site=True)
    with pytest.raises(AlveusError, match="site column"):
        assign_folds(rows.assign(site=""), 5, 0, by_site=True)


@pytest.mark.parametrize(
    ("patients", "folds", "message"), [(3, 5, "Give --folds 3"), (9, 1, "2 or more"), (3, 2, "left to train")]
)
def test_impossible_folds_are_refused(patients, folds, message):
    with pytest.raises(AlveusError, match=message):
        assign_folds(make_rows({"CN": 20, "AD": patients}, scans=4), folds, 0)


def test_a_shared_person_is_an_error():
    rows = make_rows({"CN": 3}, scans=2)
    with pytest.raises(AlveusError, match="s0002"):
        require_apart(rows[4:5], rows[:4], rows[5:])


def test_people_then_classes_weigh_the_same():
    rows = make_rows({"CN": 4, "AD": 2}, visits=2, scans=3).drop([0, 1, 2, 6, 30])
    totals = rows.assign(weight=row_weights(rows)).groupby("subject")["weight"].sum()
    np.testing.assert_allclose(totals / len(rows), [1 / 8] * 4 + [1 / 4] * 2)
