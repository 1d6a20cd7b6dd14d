"""Which images show the same person: copies, repeat scans, and the slices of one head."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from alveus.evaluation.neighbours import nearest_pairs

# Distances as a ratio to a stranger's. docs/leaks.md has what was measured on either side of each.
SAME_HEAD = {"volume": 0.6, "edges": 0.5, "folds": 0.68, "posed": 0.45}
COPY_DISTANCE = {
    "volume": 0.01,
    "edges": 0.04,
    "folds": 0.04,
    "posed": 0.025,
}  # under that between slices 1 mm apart


def near_pairs(fingerprints: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Each image's nearest others by each fingerprint: `same` where they show one head, `copy` one image."""
    found = []
    for name, values in fingerprints.items():
        pairs = nearest_pairs(values)
        same = pairs["ratio"] < SAME_HEAD[name]
        pairs = pairs.assign(by=name, same=same, copy=same & (pairs["distance"] < COPY_DISTANCE[name]))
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
