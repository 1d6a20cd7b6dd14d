from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from alveus.methods.comparators import Features, NaiveBayes, RandomForest, SupportVectors
from alveus.methods.linear import centre_and_scale
from alveus.methods.method import Task

SIDE = 3  # of a picture


def learned(method, classes):
    """The network, the features it learned from, and new pictures with their features."""
    random, labels = np.random.default_rng(0), np.arange(90) % classes
    raw = (5 + random.normal(labels[:, None], 2, (90, SIDE**2)) * np.arange(1, 10)).astype(np.float32)
    values = raw[:60, None].copy()
    mean, scale = (each[0] for each in centre_and_scale(values, each=True))
    features = Features(values[:, 0], labels[:60], np.ones(60), mean, scale, np.arange(SIDE**2))
    method = replace(method, pixels=SIDE)
    network = method.build(Task(tuple("abc"[:classes]), "image"))
    method.learn(network, features, seed=1)
    logits = network(torch.tensor(raw[60:]).reshape(-1, SIDE, SIDE, 1)).numpy()
    return network, features, (raw[60:] - mean) / scale, logits, raw[:60]


@pytest.mark.parametrize("classes", [2, 3])
def test_the_saved_machine_scores_as_scikit_learns(classes):
    _, features, new, logits, _ = learned(SupportVectors(), classes)
    expected = LinearSVC().fit(features.values, features.labels).decision_function(new)
    np.testing.assert_allclose(logits[:, 1] if classes == 2 else logits, expected, atol=1e-3)


def test_naive_bayes_is_scikit_learns_but_for_a_temperature():
    _, features, new, logits, _ = learned(NaiveBayes(), 3)
    expected = GaussianNB(var_smoothing=0.01).fit(features.values, features.labels).predict_proba(new)
    np.testing.assert_allclose(torch.tensor(logits * SIDE).softmax(dim=1), expected, atol=1e-3)


def test_the_saved_forest_votes_as_scikit_learns():
    _, features, new, logits, _ = learned(RandomForest(trees=20, depth=4), 3)
    forest = RandomForestClassifier(20, max_depth=4, min_samples_leaf=2, random_state=1)
    forest.fit(np.ceil(features.values * 4 * SIDE), features.labels, features.weights)
    np.testing.assert_allclose(
        np.exp(logits) - 1 / 20, forest.predict_proba(np.ceil(new * 4 * SIDE)), atol=1e-5
    )


def test_thresholds_are_quarters_of_the_cohorts_deviation_and_so_no_ones_value():
    network, *_, raw = learned(RandomForest(trees=20), 2)
    feature = network.feature.numpy()
    quarters = 4 * (network.threshold.numpy() - raw.mean(axis=0)[feature]) / raw.std(axis=0)[feature]
    np.testing.assert_allclose(quarters, quarters.round(), atol=1e-3)
