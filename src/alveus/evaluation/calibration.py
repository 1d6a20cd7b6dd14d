"""Probabilities that mean what they say, where the classes are equally likely beforehand."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from alveus.evaluation.decisions import first_visits, probability_columns
from alveus.evaluation.metrics import class_indices

LOG_TEMPERATURE_SD = 1.5  # of the prior, which is centred on leaving the logits as they are
LOG_TEMPERATURE_RANGE = (-4.0, 6.0)


def fit_temperature(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, people: int | None = None
) -> float:
    """What to divide (rows, classes) logits by, fitted on people whom the model was not trained on.

    Ten people who happen to be told apart would drive the plain estimate to certainty. So the targets are
    softened as if each class had one more person in every class (Platt, 1999), and the temperature has a
    prior. Both fade as people are added; give `people` where they have several rows each.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    logits = np.asarray(logits, float)
    people, classes = people or len(labels), logits.shape[1]
    per_class = people / classes
    targets = (np.eye(classes)[labels] * per_class + 1) / (per_class + classes)
    targets *= (people * weights / weights.sum())[:, None]

    def loss(log_temperature: float) -> float:
        likelihood = (targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum()
        return 0.5 * (log_temperature / LOG_TEMPERATURE_SD) ** 2 - likelihood

    return float(np.exp(minimize_scalar(loss, bounds=LOG_TEMPERATURE_RANGE, method="bounded").x))


def reliability(predictions: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """The points of a reliability plot, `stated` against `observed`, in bins of about equal weight.

    It takes the positive class's probability, or with more classes that of each. The classes weigh the same.
    """
    first = first_visits(predictions)
    labels = class_indices(first["label"], classes)
    shown = slice(1, None) if len(classes) == 2 else slice(None)
    stated = first[probability_columns(classes)].to_numpy(float)[:, shown]
    observed = np.eye(len(classes))[labels][:, shown]
    weights = np.broadcast_to(1 / np.bincount(labels)[labels, None], stated.shape)
    points = pd.DataFrame({"stated": (stated * weights).ravel(), "observed": (observed * weights).ravel()})
    levels = points.assign(weight=weights.ravel()).groupby(stated.ravel()).sum()  # ties share a bin
    bins = np.clip(first["subject"].nunique() // 20, 3, 10)
    position = (levels["weight"].cumsum() - levels["weight"] / 2) / levels["weight"].sum()
    sums = levels.groupby((position * bins).astype(int)).sum()
    return sums[["stated", "observed"]].div(sums["weight"], axis=0).reset_index(drop=True)
