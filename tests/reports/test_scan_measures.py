import numpy as np
import pandas as pd
import pytest

from alveus.evaluation.norms import fit_norms
from alveus.reports.scan_measures import Visit, change_per_year, describe_groups
from alveus.workflows.controls import with_both_sides


def measures(left, right, ventricle):
    sides = {"hippocampus_left_ml": left, "hippocampus_right_ml": right}
    return with_both_sides(sides | {f"lateral_ventricle_{side}_ml": ventricle for side in ("left", "right")})


@pytest.fixture(scope="module")
def norms():
    random = np.random.default_rng(0)
    table = pd.DataFrame([measures(*random.normal([4, 4, 12], [0.2, 0.2, 1])) for _ in range(40)])
    return fit_norms(table, pd.Series(random.uniform(60, 80, 40)), pd.Series([""] * 40))


def test_a_steady_loss_is_found_from_uneven_visits():
    years = [0, 0.5, np.nan, 3]
    assert change_per_year(years, [8, 8 * 0.96**0.5, 1, 8 * 0.96**3]) == pytest.approx(-0.04)


@pytest.mark.parametrize("years", [[0, 0.1], [np.nan, np.nan]])
def test_visits_that_are_close_or_undated_give_no_rate(years):
    assert np.isnan(change_per_year(years, [8, 7]))


@pytest.mark.parametrize(
    ("own", "marked"),
    [((3, 5, 20), [[True, False], [True, True]]), ((4, 3, 5), [[False, True], [False, False]])],
)
def test_only_small_tissue_and_large_ventricles_are_marked(norms, own, marked):
    (group,) = describe_groups(norms, [Visit("", 0, 70, [], measures(*own), True)], "")
    assert [[cell["unusual"] for cell in row["cells"]] for row in group["rows"]] == marked


def test_the_chart_puts_a_small_hippocampus_under_the_band_at_the_persons_age(norms):
    (group,) = describe_groups(norms, [Visit("", 0, 70, [], measures(3, 3, 12), True)], "")
    chart = group["charts"][0]
    ((across, up),) = chart["visits"]
    assert 0 < up < min(height for _, height in chart["band"])
    assert (across, up) == pytest.approx((dict(chart["ages"])["70"], dict(chart["levels"])["6"]))
