"""Pictures without IDs, put back into the stacks of slices they were cut from, and whether that worked."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from alveus.evaluation.identity import components

NEXT_SLICE = 0.8  # the ratio to a stranger's distance that is enough between each other's nearest
STACKED = 0.7  # a cohort is of stacks if most pictures have another this near
STANDS_OUT = 0.1  # by how much two pieces of a stack are nearer to each other than to the next groups
MOST_GAPS = 0.1  # per group; where so many gaps were seen, wider ones were not
MOST_STRAYS = 0.1  # of the pictures
SMALLEST_STACK = 0.2  # of the usual one; smaller groups are scraps, such as the scalp above the brain


@dataclass(frozen=True, eq=False)
class Stacks:
    links: pd.DataFrame  # beyond the sure ones
    strays: np.ndarray  # which pictures belong to no stack
    doubt: str  # why the groups cannot be taken for people, or ""


def find_stacks(pairs: pd.DataFrame, sure: pd.DataFrame, unnamed: np.ndarray) -> Stacks:
    """Join what the `sure` links leave apart, and judge the outcome for the unnamed pictures."""
    count = len(unnamed)
    # Each picture's earliest direct copy. Following chains of copies would make thin slices all one.
    original, copies = np.arange(count), pairs[pairs["copy"]]
    np.minimum.at(original, copies["one"], copies["other"])
    distinct = _nearest_groups(pairs, original)
    links, gaps = pairs[:0], 0
    if distinct.groupby("ours")["ratio"].min().median() < STACKED:
        # A slice has two sides. Its true neighbours take them even where the anatomy changes fast,
        # and a look-alike in mid-stack finds both taken.
        links = _mutual(distinct[(distinct["rank"] < 2) & (distinct["ratio"] < NEXT_SLICE)], unnamed)
        bridges = _mutual(_standing_out(pairs, components(count, sure, links)), unnamed)
        links, gaps = pd.concat([links, bridges[bridges["ratio"] < NEXT_SLICE]]), len(bridges) // 2

    group = components(count, sure, links)
    size = pd.Series(original).groupby(group).transform("nunique").to_numpy()
    named = np.isin(group, group[~unnamed])
    strays = ~named & (size <= max(1, SMALLEST_STACK * np.median(size[unnamed])))
    return Stacks(links[pairs.columns], strays, _doubt(strays, gaps, group, unnamed))


def _doubt(strays: np.ndarray, gaps: int, group: np.ndarray, unnamed: np.ndarray) -> str:
    if strays.sum() > MOST_STRAYS * len(strays):
        return f"{strays.sum():,} of {len(strays):,} belong to no stack of neighbouring slices"
    if gaps > max(2, MOST_GAPS * len(np.unique(group[unnamed & ~strays]))):
        return f"their stacks of slices have {gaps:,} gaps, and probably others that are too wide to find"
    return ""


def _standing_out(pairs: pd.DataFrame, group: np.ndarray) -> pd.DataFrame:
    """The near pairs that cross a gap: a stack has two ends, so its fourth nearest group is a stranger."""
    between = _nearest_groups(pairs[pairs["by"] == "folds"], group)
    stranger = between["ours"].map(between[between["rank"] == 3].set_index("ours")["ratio"])
    return between[between["ratio"] < stranger - STANDS_OUT]


def _nearest_groups(pairs: pd.DataFrame, group: np.ndarray) -> pd.DataFrame:
    """For each group (`ours`), its nearest pair with each other group (`theirs`), ranked from 0."""
    between = pairs.assign(ours=group[pairs["one"]], theirs=group[pairs["other"]])
    between = between[between["ours"] != between["theirs"]].sort_values("ratio", kind="stable")
    between = between.drop_duplicates(["ours", "theirs"])
    return between.assign(rank=between.groupby("ours").cumcount())


def _mutual(between: pd.DataFrame, unnamed: np.ndarray) -> pd.DataFrame:
    """Evidence this weak must hold both ways, and never overrules two IDs."""
    both_ways = between.merge(between[["ours", "theirs"]].set_axis(["theirs", "ours"], axis=1))
    return both_ways[unnamed[both_ways["one"]] | unnamed[both_ways["other"]]]
