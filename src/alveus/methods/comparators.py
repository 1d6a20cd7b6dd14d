"""`svm`, `random-forest` and `naive-bayes`, on the voxels that `linear` reads.

scikit-learn fits them. What is kept is plain numbers, and none of them is one person's: there are no support
vectors, and no threshold lies at a training person's value.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import nn

from alveus.evaluation.folds import row_weights
from alveus.methods.linear import Linear, centre_and_scale, visit_means
from alveus.methods.method import Fit, Task, Variant
from alveus.networks.comparators import Forest, GaussianBayes
from alveus.training.loop import Sitting
from alveus.views.scans import Scans

VARIANCE_FLOOR = 0.01  # of the mean variance, for voxels that hardly vary
RUNGS_PER_DEVIATION = 4  # a forest's thresholds lie on a ladder with this many to a standard deviation
SMALLEST_LEAF = 2


@dataclass(frozen=True)
class Features:
    """The training visits, each as (values - mean) / scale."""

    values: np.ndarray  # (visits, features)
    labels: np.ndarray
    weights: np.ndarray
    mean: np.ndarray  # (features,)
    scale: np.ndarray
    places: np.ndarray  # where each feature lies among all the values of all the views


@dataclass(frozen=True, kw_only=True)
class Comparator(Linear):
    @abstractmethod
    def learn(self, network: Any, features: Features, seed: int) -> None:
        """Fit, and copy the result into the network that `build` made."""

    def fit(self, task: Task, train: Scans, validation: Scans, sitting: Sitting) -> Fit:
        views, mask = self.views(task), self.mask(task)
        _, first, visit_of = np.unique(train.rows["visit"], return_index=True, return_inverse=True)
        values = visit_means(train, views, mask, visit_of)
        mean, scale = np.broadcast_arrays(*centre_and_scale(values, self.standardise))
        features = Features(
            values.reshape(len(first), -1),
            task.labels(train)[first],
            row_weights(train.rows.iloc[first]),
            mean.ravel(),
            scale.ravel(),
            np.flatnonzero([mask] * len(views)),
        )
        network = self.build(task)
        self.learn(network, features, int(sitting.reseed().integers(2**31)))
        return Fit(network)


@dataclass(frozen=True, kw_only=True)
class SupportVectors(Comparator):
    """The kernel is linear, as any other would keep training people's scans in the model."""

    cost: PositiveFloat = 1.0  # of a margin error, for features whose variances sum to 1

    def learn(self, network: Any, features: Features, seed: int) -> None:
        from sklearn.svm import LinearSVC

        fitted = LinearSVC(C=self.cost, random_state=seed).fit(
            features.values, features.labels, features.weights
        )
        weight, bias = fitted.coef_ / features.scale, fitted.intercept_
        if len(bias) == 1:  # two classes come as one score
            weight, bias = np.concatenate([-weight, weight]), np.concatenate([-bias, bias])
        shape = network.parts[0].mean.shape
        table = np.zeros((1 + len(bias), len(network.parts) * shape.numel()))
        table[:, features.places] = [features.mean, *weight]
        for view, part in enumerate(network.parts):
            rows = torch.tensor(table).unflatten(1, (-1, *shape))[:, view]
            part.mean[:], part.weight[:] = rows[0], rows[1:]
        network.bias[:] = torch.tensor(bias)


@dataclass(frozen=True, kw_only=True)
class NaiveBayes(Comparator):
    explainer: ClassVar = "integrated-gradients"

    def build(self, task: Task) -> nn.Module:
        return GaussianBayes(len(self.views(task)) * self.mask(task).size, len(task.classes))

    def learn(self, network: Any, features: Features, seed: int) -> None:
        from sklearn.naive_bayes import GaussianNB

        fitted = GaussianNB(var_smoothing=0).fit(features.values, features.labels, features.weights)
        variance = fitted.var_ + VARIANCE_FLOOR / len(features.places)
        # Neighbouring voxels are far from independent. Unscaled, the logits would be too large to calibrate.
        damping = len(features.places) ** -0.5
        network.mean.numpy()[:, features.places] = features.mean + features.scale * fitted.theta_
        network.precision.numpy()[:, features.places] = damping / (variance * features.scale**2)
        bias = -0.5 * damping * np.log(variance).sum(axis=1, dtype=float)
        network.bias.numpy()[:] = bias - bias.mean()


@dataclass(frozen=True, kw_only=True)
class RandomForest(Comparator):
    explainer: ClassVar = "occlusion"

    standardise: bool = True
    trees: PositiveInt = 300
    depth: Annotated[int, Field(ge=1, le=12)] = 6

    def build(self, task: Task) -> nn.Module:
        return Forest(self.trees, self.depth, len(task.classes))

    def learn(self, network: Any, features: Features, seed: int) -> None:
        from sklearn.ensemble import RandomForestClassifier

        rung = 1 / (RUNGS_PER_DEVIATION * np.sqrt(len(features.places)))
        forest = RandomForestClassifier(
            self.trees, max_depth=self.depth, min_samples_leaf=SMALLEST_LEAF, random_state=seed
        )
        forest.fit(np.ceil(features.values / rung), features.labels, features.weights)
        for index, estimator in enumerate(forest.estimators_):
            tree = estimator.tree_
            forks, leaves = _completed(tree, self.depth)
            feature = tree.feature[forks].clip(0)
            threshold = (
                np.floor(tree.threshold[forks]) * rung * features.scale[feature] + features.mean[feature]
            )
            network.feature.numpy()[index] = features.places[feature]
            network.threshold.numpy()[index] = threshold
            network.votes.numpy()[index] = tree.value[leaves, 0]


def _completed(tree: Any, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Its nodes at the forks and leaves of a complete tree. An early leaf leads to itself both ways."""
    children = np.stack([tree.children_left, tree.children_right], axis=1)
    children = np.where(children < 0, np.arange(len(children))[:, None], children)
    levels = [np.zeros(1, int)]
    for _ in range(depth):
        levels.append(children[levels[-1]].ravel())
    return np.concatenate(levels[:-1]), levels[-1]


METHODS = {
    "svm": Variant("A linear support vector machine on the voxels that linear reads", SupportVectors()),
    "random-forest": Variant("A random forest on the voxels that linear reads", RandomForest()),
    "naive-bayes": Variant("Gaussian naive Bayes on the voxels that linear reads", NaiveBayes()),
}
