"""Each fingerprint's nearest others, flipped or not, and how much nearer they are than a stranger."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from alveus.runtime.progress import track

NEAREST = 24  # the last of so many stands for a stranger who looks alike: same level, same scanner
TILE_VALUES, TILE_ROWS = 8_000_000, 1024  # compared at once, which bounds memory


def nearest_pairs(fingerprints: np.ndarray, least_stranger: float) -> pd.DataFrame:
    """Positions `one` and `other`, their `distance`, and its `ratio` to the distance of a stranger.

    What all heads share makes any two look alike, by an amount that differs with the modality, the scanner
    and the level of a slice. The ratio cancels that: it is about 1 for strangers and 0 for copies.
    Where even the last of the nearest is closer than `least_stranger`, and than half the mean distance, it is
    taken for one of many copies.
    """
    usable = np.flatnonzero(fingerprints.any(axis=(1, 2)))
    count = min(NEAREST, max(2, len(usable) // 3), max(len(usable) - 1, 0))
    others, distance, total = _search(fingerprints, usable, count)
    floor = (total / len(usable) / 2).clip(1e-4, least_stranger)
    yardstick = np.maximum(distance.max(axis=1, initial=0), floor)
    return pd.DataFrame(
        {
            "one": np.repeat(usable, count),
            "other": usable[others].ravel(),
            "distance": distance.ravel(),
            "ratio": (2 * distance / (yardstick[:, None] + yardstick[others])).ravel(),
        }
    )


def distances(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """One minus the cosine between each of ours and each of theirs, under the flip that suits them best."""
    products = _unit(ours) @ _unit(theirs).transpose(0, 2, 1)  # (parts, ours, theirs)
    if len(products) == 2:
        best = products[0] + np.abs(products[1])
    else:  # even, odd across, odd down, odd both ways
        even, across, down, both = products
        best = even + np.maximum(np.abs(down + both) + across, np.abs(down - both) - across)
    return (1 - best).clip(0)


def _unit(fingerprints: np.ndarray) -> np.ndarray:
    values = fingerprints.astype(np.float32)
    values /= np.sqrt(np.einsum("npv,npv->n", values, values)).clip(1)[:, None, None]
    return values.transpose(1, 0, 2)


def _search(fingerprints: np.ndarray, usable: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Among the usable ones: the `count` nearest to each, their distances, and the sum of all its own."""
    others = np.zeros((len(usable), count), int)
    best, total = np.full(others.shape, np.inf, np.float32), np.zeros(len(usable))

    def keep(ours: slice, theirs: slice, found: np.ndarray) -> None:
        total[ours] += found.sum(axis=1)
        if ours == theirs:
            np.fill_diagonal(found, np.inf)
        candidates = np.hstack([best[ours], found])
        chosen = np.argpartition(candidates, count, axis=1)[:, :count]
        earlier = np.take_along_axis(others[ours], chosen.clip(max=count - 1), axis=1)
        others[ours] = np.where(chosen < count, earlier, chosen - count + theirs.start)
        best[ours] = np.take_along_axis(candidates, chosen, axis=1)

    step = min(TILE_ROWS, TILE_VALUES // fingerprints[0].size)
    tiles = [slice(start, start + step) for start in range(0, len(usable), step)]
    meetings = list(combinations_with_replacement(tiles, 2))
    for ours, theirs in track(meetings, "Finding people", len(meetings)):
        found = distances(fingerprints[usable[ours]], fingerprints[usable[theirs]])
        keep(ours, theirs, found)
        if ours != theirs:
            keep(theirs, ours, found.T)
    return others, best, total
