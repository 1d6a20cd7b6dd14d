import numpy as np
import pytest
import torch

from alveus.training.eagle_search import Examples
from alveus.training.shallow import HIDDEN, ShallowClassifier


@pytest.mark.parametrize(("shape", "classes"), list(zip(HIDDEN, [2, 3, 2, 4, 2], strict=True)))
def test_it_learns_quadrants_from_the_chosen_features_at_any_scale(shape, classes):
    values = np.random.default_rng(0).normal(size=(600, 5)).astype(np.float32)
    right, up = values[:, 1] > 0, values[:, 3] > 0
    labels = (2 * right + (right ^ up)) % classes  # of two classes, one that no line separates
    features = 500 + 100 * values
    examples = Examples(features[:400], labels[:400], np.ones(400))
    network = ShallowClassifier(shape=shape, penalty=1e-3).fit(examples, np.array([1, 3]), seed=0)
    assert tuple(layer.out_features for layer in network.layers) == (*HIDDEN[shape], classes)
    assert np.mean(network(torch.tensor(features[400:])).argmax(dim=1).numpy() == labels[400:]) > 0.9
