"""How good predictions are, with 95% intervals from resampling people.

With two classes the last is the positive one. With more, sensitivity, specificity, precision, F1 and AUC
are means of each class against the rest, over the classes that occur. What is undefined is NaN.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from alveus.evaluation.decisions import each_visit, first_visits, probability_columns

DRAWS = 2000
CELLS_AT_ONCE = 2_000_000  # draws times visits, which bounds memory
PER_CLASS = ("auc", "sensitivity", "specificity", "precision", "f1", "one_vs_rest_accuracy")


def score(predictions: pd.DataFrame, classes: Sequence[str], seed: int = 0) -> dict[str, Any]:
    """What metrics.json holds: the scores on each person's earliest visit, then on all visits."""
    first, every = first_visits(predictions), each_visit(predictions)
    headline = _summary(first, classes, seed)
    return {
        "classes": list(classes),
        **headline,
        "all_visits": headline if len(every) == len(first) else _summary(every, classes, seed),
    }


def auc(labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The area under the ROC curve, from class indices and (rows, classes) probabilities."""
    counts = np.ones((1, len(labels))) if weights is None else np.asarray(weights, float)[None]
    return float(_overall(_areas(np.asarray(labels), np.asarray(probabilities), counts))[0])


def resample(
    visits: pd.DataFrame, classes: Sequence[str], seed: int = 0, draws: int = DRAWS
) -> dict[str, np.ndarray]:
    """Each metric as observed, then in each draw: (1 + draws,), or (1 + draws, classes) for `class_*`.

    People are drawn within their class, each with all their visits, and so are the repeats of a repeated
    cross-validation, which are averaged. The same people and seed give the same draws, so that two methods'
    results can be subtracted draw by draw.
    """
    repeats = [part for _, part in visits.groupby("repeat")] if "repeat" in visits else [visits]
    results = [_resample_people(part, classes, seed, draws) for part in repeats]
    even = np.full(len(repeats), 1 / len(repeats))
    shares = np.vstack([even, np.random.default_rng(seed).multinomial(len(even), even, draws) / len(even)])
    return {
        name: np.einsum("dr,rd...->d...", shares, np.stack([result[name] for result in results]))
        for name in results[0]
    }


def interval(values: np.ndarray) -> dict[str, float]:
    """The observed value, which comes first, and the middle 95% of the draws that follow it."""
    draws = values[1:][np.isfinite(values[1:])]
    low, high = np.percentile(draws, [2.5, 97.5]) if len(draws) else (np.nan, np.nan)
    return {"value": float(values[0]), "low": float(low), "high": float(high)}


def class_indices(names: pd.Series, classes: Sequence[str]) -> np.ndarray:
    indices = pd.Index(classes).get_indexer(names)
    if (indices < 0).any():
        raise ValueError(f"{names[indices < 0].iloc[0]!r} is not one of the classes {classes}")
    return indices


def _summary(visits: pd.DataFrame, classes: Sequence[str], seed: int) -> dict[str, Any]:
    values = resample(visits, classes, seed)
    cells = class_indices(visits["label"], classes) * len(classes) + class_indices(
        visits["predicted"], classes
    )
    people = visits.groupby("label")["subject"].nunique()
    return {
        "people": visits["subject"].nunique(),
        "visits": visits["visit"].nunique(),
        "repeats": visits["repeat"].nunique() if "repeat" in visits else 1,
        **{name: interval(draws) for name, draws in values.items() if draws.ndim == 1},
        # Rows are true classes and columns predicted ones; repeats add up.
        "confusion_matrix": np.bincount(cells, minlength=len(classes) ** 2)
        .reshape(len(classes), -1)
        .tolist(),
        "per_class": {
            name: {
                "people": int(people.get(name, 0)),
                **{metric: interval(values[f"class_{metric}"][:, index]) for metric in PER_CLASS},
            }
            for index, name in enumerate(classes)
        },
    }


def _resample_people(
    visits: pd.DataFrame, classes: Sequence[str], seed: int, draws: int
) -> dict[str, np.ndarray]:
    labels, predicted = class_indices(visits["label"], classes), class_indices(visits["predicted"], classes)
    probabilities = visits[probability_columns(classes)].to_numpy(float)
    parts = [_measure(labels, predicted, probabilities, counts) for counts in _counts(visits, seed, draws)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _counts(visits: pd.DataFrame, seed: int, draws: int) -> Iterator[np.ndarray]:
    """How often each visit counts, (draws, visits), in blocks: once each, then as people are drawn."""
    yield np.ones((1, len(visits)))
    people = first_visits(visits).sort_values(["label", "subject"])
    person_of_visit = pd.Index(people["subject"]).get_indexer(visits["subject"])
    _, start, stratum, size = np.unique(
        pd.factorize(people["label"])[0], return_index=True, return_inverse=True, return_counts=True
    )
    random = np.random.default_rng(seed)
    step = max(1, CELLS_AT_ONCE // len(visits))
    for done in range(0, draws, step):
        block = min(step, draws - done)
        drawn = start[stratum] + (random.random((block, len(people))) * size[stratum]).astype(int)
        cells = drawn + len(people) * np.arange(block)[:, None]
        counts = np.bincount(cells.ravel(), minlength=cells.size).reshape(block, -1)
        yield counts[:, person_of_visit].astype(float)


def _measure(
    labels: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray, counts: np.ndarray
) -> dict[str, np.ndarray]:
    one_hot = np.eye(probabilities.shape[1])
    truth, called = one_hot[labels], one_hot[predicted]
    hits, actual, calls = counts @ (truth * called), counts @ truth, counts @ called  # (draws, classes)
    total = actual.sum(axis=1, keepdims=True)
    rejections = total - actual - calls + hits
    # With two classes both columns hold the same error, and the Brier score counts it once.
    squared = ((probabilities - truth) ** 2).sum(axis=1, keepdims=True) / (2 if len(one_hot) == 2 else 1)
    errors = counts @ (truth * squared)
    occurs = np.where(actual > 0, 1.0, np.nan)
    per_class = {
        "auc": _areas(labels, probabilities, counts),
        "sensitivity": _ratio(hits, actual),
        "specificity": _ratio(rejections, total - actual),
        "precision": occurs * hits / np.maximum(calls, 1),  # 0 for a class that is never called
        "f1": occurs * _ratio(2 * hits, actual + calls),
        "one_vs_rest_accuracy": (hits + rejections) / total,
    }
    return {
        "auc": _overall(per_class["auc"]),
        "balanced_accuracy": _mean(per_class["sensitivity"]),
        "accuracy": hits.sum(axis=1) / total[:, 0],
        **{name: _overall(per_class[name], occurs) for name in PER_CLASS[1:5]},
        "brier": errors.sum(axis=1) / total[:, 0],
        "balanced_brier": _mean(_ratio(errors, actual)),
        **{f"class_{name}": values for name, values in per_class.items()},
    }


def _areas(labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each class's AUC against the rest, (draws, classes): the share of pairs in order, a tie being half."""
    areas = []
    for index, scores in enumerate(probabilities.T):
        order = np.argsort(scores)
        inside = labels[order] == index
        ours, theirs = order[inside], order[~inside]
        below = np.zeros((len(counts), len(theirs) + 1))
        np.cumsum(counts[:, theirs], axis=1, out=below[:, 1:])
        lower, upper = (np.searchsorted(scores[theirs], scores[ours], side) for side in ("left", "right"))
        weights = counts[:, ours]
        in_order = (weights * (below[:, lower] + below[:, upper])).sum(axis=1) / 2
        areas.append(_ratio(in_order, weights.sum(axis=1) * below[:, -1]))
    return np.stack(areas, axis=1)


def _overall(per_class: np.ndarray, occurs: np.ndarray | float = 1.0) -> np.ndarray:
    return per_class[:, 1] if per_class.shape[1] == 2 else _mean(per_class * occurs)


def _mean(per_class: np.ndarray) -> np.ndarray:
    return _ratio(np.nansum(per_class, axis=1), np.isfinite(per_class).sum(axis=1))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)
