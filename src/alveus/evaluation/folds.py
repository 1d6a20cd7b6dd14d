"""Splits in which no person is on both sides, and weights under which every person counts the same."""

from itertools import combinations

import numpy as np
import pandas as pd

from alveus.cohort.rows import some
from alveus.runtime.errors import AlveusError

FEWEST_TO_LEARN = 2  # people of each class among a fold's training people: one to fit on, one to validate


def assign_folds(rows: pd.DataFrame, folds: int, seed: int, by_site: bool = False) -> np.ndarray:
    """Each row's fold, from 1: its site's, the table's own, or else dealt by person within each class."""
    fixed = "fold" in rows and (rows["fold"] != "").any()
    if by_site and fixed:
        raise AlveusError(
            "The table's fold column fixes the folds, so they cannot also follow sites. Remove that column."
        )
    if by_site:
        assigned = _number(sites_of_people(rows), "site")
    elif fixed:
        assigned = _from_column(rows)
    else:
        assigned = deal_folds(rows, folds, seed)
    _require_learnable(rows, assigned)
    return assigned


def hold_out(rows: pd.DataFrame, share: float, seed: int) -> np.ndarray:
    """Which rows belong to validation people: about `share` of each class, with each class on both sides."""
    classes = rows["label"].nunique()
    random = np.random.default_rng(seed)
    for _ in range(50):  # the first draw serves, unless a class is found only in people who change class
        people = _shuffled_people(rows, random)
        stratum = people.groupby("rarest")["rarest"]
        size = stratum.transform("size")
        wanted = np.where(
            size > 1, (size * share).round().clip(1, size - 1), random.integers(2, size=len(size))
        )
        held = rows["subject"].isin(people.index[stratum.cumcount() < wanted]).to_numpy()
        if rows["label"][held].nunique() == rows["label"][~held].nunique() == classes:
            return held
    raise AlveusError(
        f"Too few people are of class {_people_per_class(rows).index[0]} to keep some for validation. "
        "Add people, or merge or drop that class with --classes."
    )


def require_apart(*tables: pd.DataFrame) -> None:
    """Refuse a split in which any person is in two parts."""
    for one, other in combinations([set(table["subject"]) for table in tables], 2):
        if shared := sorted(one & other):
            raise AlveusError(
                f"The same people are on both sides of a split ({some(shared)}), which would inflate "
                "the score. Keep all of a person's scans on one side."
            )


def row_weights(rows: pd.DataFrame) -> np.ndarray:
    """Weights of mean 1: a person's share is split among their visits, then the classes are made equal."""
    visits = rows.groupby("subject")["visit"].transform("nunique")
    weights = 1 / (visits * rows.groupby("visit")["visit"].transform("size"))
    weights /= weights.groupby(rows["label"].to_numpy()).transform("sum")
    return (weights / weights.mean()).to_numpy(copy=True)


def sites_of_people(rows: pd.DataFrame) -> pd.Series:
    """For each row, where its person was first scanned: someone who moves still belongs to one site."""
    known = rows[rows["site"] != ""].sort_values("visit", kind="stable")
    sites = rows["subject"].map(known.groupby("subject")["site"].first())
    if sites.isna().any():
        raise AlveusError(
            f"Leaving one site out needs everyone's site, but none is given for "
            f"{some(list(rows['subject'][sites.isna()].unique()))}. Fill in the table's site column."
        )
    return sites


def deal_folds(rows: pd.DataFrame, folds: int, seed: int) -> np.ndarray:
    if folds < 2:
        raise AlveusError(f"--folds is {folds}. Give 2 or more.")
    counts = _people_per_class(rows)
    if (fewest := counts.iloc[0]) < folds:
        remedy = f"Give --folds {fewest}" if fewest > FEWEST_TO_LEARN else "Add people"
        raise AlveusError(
            f"Class {counts.index[0]} has {fewest} {'person' if fewest == 1 else 'people'}, too few for "
            f"{folds} folds. {remedy}, or merge or drop that class with --classes."
        )
    people = _shuffled_people(rows, np.random.default_rng(seed))
    order = people.sort_values(["rarest", "first"], kind="stable").index
    return order.get_indexer(rows["subject"]) % folds + 1


def _shuffled_people(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Each person's first class and the rank of their rarest, in an order that ignores the table's."""
    ordered = rows.sort_values("visit", kind="stable")
    ranked = ordered.assign(rank=_people_per_class(rows).index.get_indexer(ordered["label"]))
    people = ranked.groupby("subject").agg(first=("label", "first"), rarest=("rank", "min"))
    return people.iloc[random.permutation(len(people))]


def _people_per_class(rows: pd.DataFrame) -> pd.Series:
    return rows.groupby("label")["subject"].nunique().sort_values(kind="stable")


def _from_column(rows: pd.DataFrame) -> np.ndarray:
    if (empty := rows["fold"] == "").any():
        raise AlveusError(
            f"The table's fold column is empty for {some(list(rows['path'][empty]))}. "
            "Fill it in for every labelled row, or remove it."
        )
    split = rows[rows.groupby("subject")["fold"].transform("nunique") > 1]
    if len(split):
        example = split[split["subject"] == split["subject"].iloc[0]].drop_duplicates("fold")
        places = [
            f"{path} in fold {fold}" for path, fold in zip(example["path"], example["fold"], strict=True)
        ]
        raise AlveusError(
            f"The table's fold column puts the same person in more than one fold "
            f"({some(list(split['subject'].unique()))}), such as {' and '.join(places[:2])}. This would "
            "inflate the score. Give each person one fold, or remove the column."
        )
    return _number(rows["fold"], "fold")


def _number(names: pd.Series, column: str) -> np.ndarray:
    if names.nunique() < 2:
        raise AlveusError(
            f"Every row has the same {column}, {names.iloc[0]}, so nobody would be left to train on. "
            f"The {column} column needs at least two values."
        )
    numbers = pd.to_numeric(names, errors="coerce")  # so that fold 10 comes after fold 9
    return pd.factorize(names if numbers.isna().any() else numbers, sort=True)[0] + 1


def _require_learnable(rows: pd.DataFrame, assigned: np.ndarray) -> None:
    tested = rows.assign(fold=assigned).groupby(["fold", "label"])["subject"].nunique()
    total = _people_per_class(rows)
    for (fold, label), count in tested.items():
        if (left := total[label] - count) < FEWEST_TO_LEARN:
            raise AlveusError(
                f"Without fold {fold}, class {label} has {left} of its {total[label]} people left to train "
                f"on, and it needs {FEWEST_TO_LEARN}. Add people, spread them over more folds, or merge "
                "or drop that class with --classes."
            )
