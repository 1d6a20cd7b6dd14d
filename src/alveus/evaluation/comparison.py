"""Whether one method beats another on the same people, and what a method scores on shuffled labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from alveus.evaluation.decisions import each_visit, first_visits
from alveus.evaluation.metrics import interval, resample


def compare(
    predictions: pd.DataFrame, baseline: pd.DataFrame, classes: Sequence[str], seed: int = 0
) -> dict[str, Any]:
    """Paired differences from the baseline, on each person's earliest visit that both have scored."""
    keys = ["visit", "repeat"] if "repeat" in predictions else ["visit"]
    common = each_visit(predictions)[keys].merge(each_visit(baseline)[keys])
    ours, theirs = (first_visits(table.merge(common)) for table in (predictions, baseline))
    one, other = resample(ours, classes, seed), resample(theirs, classes, seed)
    differences = {name: interval(one[name] - other[name]) for name in ("auc", "balanced_accuracy")}
    return {
        "people": ours["subject"].nunique(),
        **{
            name: {**difference, "within_noise": not (difference["low"] > 0 or difference["high"] < 0)}
            for name, difference in differences.items()
        },
    }


def shuffle_labels(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The rows with labels shuffled between people: each takes, visit by visit, those of someone else."""
    visits = each_visit(rows)
    histories = visits.groupby("subject")["label"].agg(list)
    taken = dict(zip(histories.index, np.random.default_rng(seed).permutation(histories), strict=True))
    numbered = zip(visits["visit"], visits["subject"], visits.groupby("subject").cumcount(), strict=True)
    labels = {visit: taken[person][: number + 1][-1] for visit, person, number in numbered}
    return rows.assign(label=rows["visit"].map(labels))


def shuffled_control(observed_auc: float, shuffled_aucs: Sequence[float]) -> dict[str, Any]:
    """What the same training scored on shuffled labels, and the permutation test's p-value."""
    aucs = np.asarray(shuffled_aucs)
    return {
        "shuffles": len(aucs),
        "mean_auc": float(aucs.mean()),
        "aucs": aucs.tolist(),
        "p_value": float((1 + (aucs >= observed_auc).sum()) / (1 + len(aucs))),
    }
