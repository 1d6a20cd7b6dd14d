import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from alveus.evaluation.metrics import auc
from alveus.training.logistic import STRENGTHS, fit_logistic
from tests.tables import make_rows


def problem(people, features, signal):
    rows = make_rows(people)
    labels = np.repeat(np.arange(len(people)), list(people.values()))
    values = np.random.default_rng(0).normal(size=(len(rows), features))
    values[np.arange(len(rows)), labels] += signal
    values -= values.mean(axis=0)
    return (values / np.sqrt(values.var(axis=0).sum())).astype(np.float32), labels, rows


@pytest.mark.parametrize("features", [5, 200])
@pytest.mark.parametrize("people", [{"CN": 30, "AD": 12}, {"CN": 20, "MCI": 12, "AD": 10}])
def test_it_equals_a_direct_class_balanced_fit_at_one_of_its_strengths(people, features):
    values, labels, rows = problem(people, features, signal=4)
    fitted = fit_logistic(values, labels, rows, seed=0)
    ours = softmax(values @ fitted.weight.T + fitted.bias, axis=1)
    direct = [
        LogisticRegression(C=1 / strength, class_weight="balanced", tol=1e-8, max_iter=2000).fit(
            values, labels
        )
        for strength in STRENGTHS
    ]
    assert min(np.abs(model.predict_proba(values) - ours).max() for model in direct) < 0.01


def test_held_out_logits_know_nothing_of_noise_that_the_fit_memorises():
    values, labels, rows = problem({"CN": 60, "AD": 60}, 2000, signal=0)
    fitted = fit_logistic(values, labels, rows, seed=0)
    assert auc(labels, values @ fitted.weight.T) > 0.99
    assert auc(labels, fitted.held_out) < 0.65
