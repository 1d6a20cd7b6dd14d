"""Which images show the same person: copies, repeat scans, and the slices of one head."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from alveus.evaluation.neighbours import nearest_pairs


class Limits(NamedTuple):
    same_head: float  # a ratio to the distance of a stranger
    copy: float  # a distance, under that between slices 1 mm apart
    least_stranger: float  # a distance; smooth slices of strangers can be far more alike than whole brains


# docs/leaks.md has what was measured on either side of these.
LIMITS = {
    "volume": Limits(0.58, 0.01, 0.5),
    "edges": Limits(0.5, 0.04, 0.1),
    "folds": Limits(0.68, 0.04, 0.1),
    "posed": Limits(0.3, 0.025, 0.1),
}
ENOUGH_IMAGES = 8  # with fewer, one odd stranger can make all others look alike, so more is demanded


def near_pairs(fingerprints: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Each image's nearest others `by` each fingerprint: `same` if they show one head, `copy` one image."""
    found = []
    for name, values in fingerprints.items():
        limits = LIMITS[name]
        pairs = nearest_pairs(values, limits.least_stranger)
        same = pairs["ratio"] < limits.same_head * min(1, len(values) / ENOUGH_IMAGES)
        pairs = pairs.assign(by=name, same=same, copy=same & (pairs["distance"] < limits.copy))
        found.append(pairs[same] if name == "posed" else pairs)  # which is too coarse for weaker evidence
    return pd.concat(found, ignore_index=True)


def components(count: int, *links: pd.DataFrame) -> np.ndarray:
    """A number for each of `count` images, equal where a chain of links (`one`, `other`) joins them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = np.vstack([table[["one", "other"]].to_numpy(int) for table in links])
    return connected_components(coo_array((np.ones(len(ends)), ends.T), (count, count)), directed=False)[1]


def links_within(names: pd.Series) -> pd.DataFrame:
    """Links that join the positions of each name, other than ""."""
    names = names.reset_index(drop=True)
    positions = names.index.to_series()[names != ""]
    return pd.DataFrame({"one": positions, "other": positions.groupby(names).transform("first")})
