"""One decision per visit: its slices and repeat scans are pooled."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def decide(rows: pd.DataFrame, probabilities: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """The rows plus `predicted` and `p_<class>`, where each row carries its visit's mean probabilities.

    A row of NaN is a scan that failed. It takes no part in its visit's decision, and gets none.
    """
    own = pd.DataFrame(probabilities, columns=probability_columns(classes), dtype=float)
    pooled = own.groupby(rows["visit"].to_numpy()).transform("mean").where(own.notna())
    likeliest = np.array(classes, object)[pooled.fillna(0).to_numpy().argmax(axis=1)]
    predicted = np.where(pooled.notna().all(axis=1), likeliest, "")
    return rows.assign(predicted=predicted, **{name: pooled[name].to_numpy() for name in pooled})


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def each_visit(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each visit (in each repeat of cross-validation), earliest first."""
    return _first_of(rows, "visit")


def first_visits(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each person's earliest visit (in each repeat of cross-validation)."""
    return _first_of(rows, "subject")


def _first_of(rows: pd.DataFrame, unit: str) -> pd.DataFrame:
    keys = [unit, "repeat"] if "repeat" in rows else [unit]
    return rows.sort_values("visit", kind="stable").drop_duplicates(keys)
