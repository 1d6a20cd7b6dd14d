import numpy as np
import pytest
from scipy.special import softmax

from alveus.evaluation.calibration import fit_temperature, reliability
from alveus.evaluation.folds import row_weights
from tests.tables import make_predictions, make_rows


@pytest.mark.parametrize("distortion", [0.3, 1, 6])
def test_a_known_temperature_is_recovered_from_unequal_classes(distortion):
    rows = make_rows({"CN": 3000, "AD": 1000})
    logits = distortion * np.log(make_predictions(rows, ("CN", "AD"), 1.5).filter(like="p_").to_numpy())
    labels = (rows["label"] == "AD").to_numpy(int)
    assert fit_temperature(logits, labels, row_weights(rows)) == pytest.approx(distortion, rel=0.1)


@pytest.mark.parametrize("slices", [1, 32])
def test_ten_people_told_apart_do_not_give_certainty(slices):
    labels = np.repeat([0, 1], 5 * slices)
    logits = 8 * np.eye(2)[labels]
    temperature = fit_temperature(logits, labels, np.ones(len(labels)), people=10)
    assert 0.8 < softmax(logits[0] / temperature)[0] < 0.95


@pytest.mark.parametrize("classes", [("CN", "AD"), ("CN", "MCI", "AD")])
def test_calibrated_probabilities_lie_on_the_diagonal(classes):
    rows = make_rows(dict(zip(classes, (4000, 1000, 1500), strict=False)))
    points = reliability(make_predictions(rows, classes, 1.5), classes)
    assert len(points) == 10
    np.testing.assert_allclose(points["observed"], points["stated"], atol=0.06)
