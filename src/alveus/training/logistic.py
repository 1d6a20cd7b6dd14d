"""Ridge logistic regression whose strength is chosen by cross-validation inside the training people."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from alveus.evaluation.folds import deal_folds, row_weights

STRENGTHS = np.logspace(1, -2.5, 8)  # penalties, for features whose variances sum to 1; the strongest first
INNER_FOLDS = 5


@dataclass(frozen=True)
class Logistic:
    weight: np.ndarray  # (classes, features)
    bias: np.ndarray  # (classes,)
    held_out: np.ndarray  # (rows, classes): logits from the inner fold that left each row out


def fit_logistic(features: np.ndarray, labels: np.ndarray, rows: pd.DataFrame, seed: int) -> Logistic:
    """Fit to centred features, (rows, features), with people and classes weighed equally."""
    import scipy.optimize  # noqa: F401  (loads the BLAS that is to be limited)

    gram = features @ features.T if features.shape[1] > len(features) else None
    # The rest is many small products, whose threads would spin while they wait for cores that are busy.
    with threadpool_limits(1):
        span, back = (features.astype(float), None) if gram is None else _row_span(gram)
        fitted = _fit(span, labels, rows, seed)
    if back is None:
        return fitted
    return replace(fitted, weight=(fitted.weight @ back.T).astype(features.dtype) @ features)


def _fit(features: np.ndarray, labels: np.ndarray, rows: pd.DataFrame, seed: int) -> Logistic:
    weights = row_weights(rows)
    count = min(INNER_FOLDS, int(rows.groupby("label")["subject"].nunique().min()))
    folds = deal_folds(rows, count, seed)
    held_out = np.zeros((len(STRENGTHS), len(rows), labels.max() + 1))
    for fold in np.unique(folds):
        inside = folds != fold
        path = _path(features[inside], labels[inside], row_weights(rows[inside]), STRENGTHS)
        held_out[:, ~inside] = [features[~inside] @ weight.T + bias for weight, bias in path]
    losses = np.logaddexp.reduce(held_out, axis=2) - held_out[:, np.arange(len(rows)), labels]
    best = int(np.argmin(losses @ weights))
    return Logistic(*_path(features, labels, weights, STRENGTHS[: best + 1])[-1], held_out[best])


def _row_span(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in a basis of their own span, where a ridge solution lies: the same fit in fewer columns."""
    values, vectors = np.linalg.eigh(gram.astype(float))
    kept = values >= values[-1] * 1e-6
    lengths = np.sqrt(np.maximum(values[kept], 1e-12))
    return vectors[:, kept] * lengths, vectors[:, kept] / lengths


def _path(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, strengths: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """A weight per class and a bias per class at each strength, each fit starting from the last.

    It is scikit-learn's loss and solver, called directly: importing that, and its checks before each of a
    fold's fifty small fits, take longer than the fits.
    """
    from scipy.optimize import fmin_l_bfgs_b

    design, truth = np.c_[features, np.ones(len(features))], np.eye(labels.max() + 1)[:, labels]
    shares, shape = weights / weights.sum(), (len(truth), design.shape[1])
    # Two classes have half of one logit each, and it is that whole logit's weight which is penalised.
    penalised = np.r_[np.ones(features.shape[1]), 0] * (2 if len(truth) == 2 else 1) / weights.sum()

    def loss(flat: np.ndarray, strength: float) -> tuple[float, np.ndarray]:
        logits = flat.reshape(shape) @ design.T
        logits -= np.logaddexp.reduce(logits)
        pull = strength * penalised * flat.reshape(shape)
        gradient = ((np.exp(logits) - truth) * shares) @ design + pull
        return pull.ravel() @ flat / 2 - np.vdot(truth * shares, logits), gradient.ravel()

    flat, path = np.zeros(shape).ravel(), []
    for strength in strengths:
        flat = fmin_l_bfgs_b(loss, flat, args=(strength,), factr=64, pgtol=1e-4, maxiter=300, maxls=50)[0]
        path.append((flat.reshape(shape)[:, :-1], flat.reshape(shape)[:, -1]))
    return path
