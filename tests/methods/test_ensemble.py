import numpy as np
import pytest
import torch

from alveus.evaluation.metrics import auc
from alveus.methods.ensemble import fit_weights
from alveus.methods.method import Task
from alveus.methods.registry import find_method
from alveus.methods.settings import with_settings
from alveus.networks.histogram import LocalHistogram


def members(strengths, people, seed):
    labels = np.arange(people) % 2
    scores = np.random.default_rng(seed).normal(size=(people, len(strengths))) + np.outer(
        labels - 0.5, strengths
    )
    return np.stack([-scores, scores], axis=1) / 2, labels


def test_weighting_beats_each_member_and_ignores_loud_noise():
    loudness = np.array([1, 0.1, 50])
    logits, labels = members([1.5, 1.5, 0], 200, seed=0)
    weights = fit_weights(logits * loudness, labels, np.ones(200), 200)
    fresh, truth = members([1.5, 1.5, 0], 4000, seed=1)
    # Two independent members of strength 1.5 each have an AUC of 0.856, and together 0.933.
    assert auc(truth, (fresh * loudness) @ weights) == pytest.approx(0.933, abs=0.015)


def test_members_that_cannot_take_pictures_are_left_out_and_named():
    ensemble = with_settings(find_method("ensemble"), {"members": "linear,regions", "linear.pixels": 20})
    task = Task(("CN", "AD"), "image")
    assert ensemble.check(task) == ["Its members are linear."]
    assert [view.size for view in ensemble.views(task)] == [(20, 20)]


def test_a_histogram_gives_each_cells_shares():
    picture = torch.tensor([[0, 0, 1, 1], [0, 0.5, 1, 1], [0.25, 0.25, 0, 0], [0.25, 0.25, 0, 0]])
    shares = LocalHistogram(bins=3, cells=2)(picture[None, None]).reshape(3, 4).T
    assert shares.tolist() == [[0.75, 0.25, 0], [0, 0, 1], [0.5, 0.5, 0], [1, 0, 0]]
