import numpy as np
import pandas as pd
import pytest

from alveus.evaluation.norms import fit_norms
from alveus.runtime.files import to_json


def controls(count, random, regions=1):
    """Volumes that grow with the head, shrink by 1% a year, and are 3% larger in men."""
    age, male = random.uniform(55, 85, count), random.random(count) < 0.5
    head = 1400 * np.exp(random.normal(0.1 * male, 0.08))
    usual = 4 * (head / 1400) ** 0.7 * np.exp(-0.01 * (age - 70) + 0.03 * male)
    volumes = {f"r{n}_ml": usual * np.exp(random.normal(0, 0.06, count)) for n in range(regions)}
    return pd.DataFrame({"icv_ml": head, **volumes}), pd.Series(age), pd.Series(np.where(male, "M", "F"))


@pytest.mark.parametrize("stated", [True, False])
def test_one_unseen_control_in_twenty_is_under_the_fifth_percentile(stated):
    random, found = np.random.default_rng(0), []
    for _ in range(30):
        norms = fit_norms(*controls(20, random, 20))
        measures, ages, sexes = controls(12, random, 20)
        for own, age, sex in zip(measures.to_dict("records"), ages, sexes, strict=True):
            standings = norms.standings(own, *((age, sex) if stated else (np.nan, "")))
            found += [each.percentile for name, each in standings.items() if name != "icv_ml"]
    assert np.mean(np.array(found) < 5) == pytest.approx(0.05, abs=0.012 if stated else 0.025)
    assert np.mean(np.array(found) > 95) == pytest.approx(0.05, abs=0.012 if stated else 0.025)


def test_the_expected_volume_follows_head_size_age_and_sex():
    norms = fit_norms(*controls(2000, np.random.default_rng(1)))
    standing = norms.standings({"icv_ml": 1600, "r0_ml": 3.0}, 80, "M")["r0_ml"]
    usual = 4 * (1600 / 1400) ** 0.7 * np.exp(-0.1 + 0.03)
    assert standing.median == pytest.approx(usual, rel=0.01)
    assert standing.low == pytest.approx(usual * np.exp(-1.645 * 0.06), rel=0.01)
    assert standing.percentile < 0.01


def test_what_the_controls_cannot_tell_is_not_adjusted_for():
    measures, ages, sexes = controls(30, np.random.default_rng(2))
    norms = fit_norms(measures, ages.mask(ages.index > 10), sexes.replace("M", "F"))
    assert norms.regression("r0_ml", {"head size": 7, "age": 70, "sex": 1}).covariates == ["head size"]


def test_too_few_controls_give_no_percentiles():
    norms = fit_norms(*controls(19, np.random.default_rng(3)))
    assert (norms.controls, norms.standings({"icv_ml": 1400, "r0_ml": 4}, 70, "F")) == (19, {})


def test_the_norms_do_not_grow_with_the_number_of_people():
    few, many = (to_json(fit_norms(*controls(n, np.random.default_rng(4)))) for n in (25, 500))
    assert few.count(",") == many.count(",")
