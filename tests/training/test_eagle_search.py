import numpy as np
import pytest
from sklearn.linear_model import Ridge

from alveus.training.eagle_search import RIDGE, EagleSearch, Examples, ridge_error


def planted(random, count, informative, features=60):
    labels = np.arange(count) % 2
    values = random.normal(size=(count, features))
    values[:, informative] += 0.7 * labels[:, None]
    return Examples(values, labels, np.ones(count))


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_planted_features_better_than_random_halves(seed):
    random = np.random.default_rng(seed)
    informative = random.choice(60, 12, replace=False)
    train, validation, test = (planted(random, count, informative) for count in (200, 200, 1000))
    judge, tried = ridge_error(train, validation), []
    chosen = EagleSearch().best_half(lambda half: tried.append(half) or judge(half), 60, random)
    blind = min(judge(random.permutation(60)[:30]) for _ in tried)  # the best of as many tries
    assert judge(chosen) < 0.97 * blind  # without a margin, one blind search beats another half of the time
    assert len(set(chosen)) == 30
    assert np.isin(informative, chosen).sum() >= 10  # a random half has 6, and 10 or more once in 90 times
    error = ridge_error(train, test)
    assert error(chosen) < np.percentile([error(random.permutation(60)[:30]) for _ in range(100)], 5)


def test_its_error_is_that_of_scikit_learns_ridge():
    random, chosen = np.random.default_rng(0), np.array([0, 3, 4, 17])
    train, validation = planted(random, 40, [0, 3]), planted(random, 30, [0, 3])
    mean, spread = train.standard()
    ridge = Ridge(RIDGE * 40).fit(((train.features - mean) / spread)[:, chosen], np.eye(2)[train.labels])
    misses = ridge.predict(((validation.features - mean) / spread)[:, chosen]) - np.eye(2)[validation.labels]
    assert ridge_error(train, validation)(chosen) == pytest.approx((misses**2).sum(axis=1).mean())
