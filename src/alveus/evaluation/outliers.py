"""Scans that stand apart from the others of their cohort, and so deserve a look."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

FEWEST = 8  # with fewer scans, nothing can be called usual
FAR = 3.5  # robust standard deviations (Iglewicz and Hoaglin, 1993)


def outliers(measures: pd.DataFrame, maps: Sequence[np.ndarray]) -> list[str]:
    """For scans of one kind, with a coarse map in MNI space each: what is unusual about each, or ""."""
    if len(maps) < FEWEST:
        return [""] * len(maps)
    found = measures.reindex(
        columns=["quality", "icv_ml", "gm_ml", "hippocampus_left_ml", "hippocampus_right_ml"]
    )
    left, right = found["hippocampus_left_ml"], found["hippocampus_right_ml"]
    usual = np.median(maps, axis=0)
    distance = pd.Series([np.sqrt(max(0, 1 - np.corrcoef(each, usual)[0, 1])) for each in maps], found.index)
    # The least spread that counts keeps a very even cohort from making outliers of trifles.
    flags = {
        "its map is unlike the cohort's median": _deviations(distance, 0.02) > FAR,
        "its quality is far below the others'": _deviations(found["quality"], 3) < -FAR,
        "its intracranial volume is unusual": _deviations(found["icv_ml"], 100).abs() > FAR,
        "its share of gray matter is unusual": _deviations(found["gm_ml"] / found["icv_ml"], 0.02).abs()
        > FAR,
        "its hippocampi are unusually unequal": _deviations((left - right) / (left + right), 0.03).abs()
        > FAR,
    }
    return ["; ".join(row.index[row]) for _, row in pd.DataFrame(flags).iterrows()]


def _deviations(values: pd.Series, least_spread: float) -> pd.Series:
    """From the median, in standard deviations as the median absolute deviation estimates them."""
    if values.isna().all():
        return values
    apart = values - values.median()
    return apart / max(1.4826 * apart.abs().median(), least_spread)
