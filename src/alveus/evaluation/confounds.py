"""How much of a score could come from who was scanned, where and how well, rather than from their brains."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from alveus.evaluation.decisions import decide, each_visit, first_visits
from alveus.evaluation.folds import row_weights
from alveus.evaluation.metrics import class_indices, interval, resample

CONFOUNDS = ("age", "sex", "site", "quality")
CALIPER_YEARS = 2.0
FEWEST_PER_CLASS = 5  # people; a subgroup with fewer gets no score
MOST_SITES = 12  # the largest, among the subgroups


def confound_scores(rows: pd.DataFrame, classes: Sequence[str], seed: int = 0) -> dict[str, Any]:
    """The out-of-fold score of each confound that varies, and of all `together`, on the rows' own folds."""
    visits = each_visit(rows)
    features = {name: _encode(visits[name]) for name in CONFOUNDS if _varies(visits, name)}
    if len(features) > 1:
        features["together"] = np.hstack(list(features.values()))
    return {
        name: _brief_score(first_visits(_out_of_fold(visits, values, classes)), classes, seed)
        for name, values in features.items()
    }


def subgroup_scores(predictions: pd.DataFrame, classes: Sequence[str], seed: int = 0) -> dict[str, Any]:
    """The headline score among people matched for age and sex, then by sex, age, site and scan quality."""
    first = first_visits(predictions)
    people = first.drop_duplicates("subject")
    scores = {}
    for name, members in _subgroups(people, seed):
        counts = members["label"].value_counts().reindex(people["label"].unique(), fill_value=0)
        scores[name] = {"people": len(members)}
        if counts.min() >= FEWEST_PER_CLASS:
            scores[name] |= _brief_score(first[first["subject"].isin(members["subject"])], classes, seed)
    return scores


def match(people: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Equally many people of each class, in sets of one sex and nearly one age. Predictions play no part.

    Each person of the smallest class takes the nearest free person of each other class, within the caliper.
    """
    ages = people["age"] if _varies(people, "age") else 0.0
    people = people.assign(matching_age=ages).dropna(subset="matching_age").reset_index(drop=True)
    labels = list(people["label"].value_counts(ascending=True).index)
    chosen = []
    for _, of_one_sex in people.sample(frac=1, random_state=np.random.default_rng(seed)).groupby("sex"):
        anchors, *others = (of_one_sex["matching_age"][of_one_sex["label"] == label] for label in labels)
        if any(other.empty for other in others):
            continue
        free = [other.to_numpy(float, copy=True) for other in others]
        for anchor, age in anchors.items():
            nearest = [np.abs(candidates - age).argmin() for candidates in free]
            if all(
                abs(candidates[at] - age) <= CALIPER_YEARS
                for candidates, at in zip(free, nearest, strict=True)
            ):
                chosen.append(anchor)
                for other, candidates, at in zip(others, free, nearest, strict=True):
                    chosen.append(other.index[at])
                    candidates[at] = np.inf
    return people.loc[sorted(chosen)].drop(columns="matching_age")


def _subgroups(people: pd.DataFrame, seed: int) -> Iterator[tuple[str, pd.DataFrame]]:
    if matched_for := [name for name in ("age", "sex") if _varies(people, name)]:
        yield f"Matched for {' and '.join(matched_for)}", match(people, seed)
    if _varies(people, "sex"):
        yield "Women", people[people["sex"] == "F"]
        yield "Men", people[people["sex"] == "M"]
    for name, parts in (("age", 3), ("quality", 2)):
        if _varies(people, name):
            bands = pd.qcut(people[name].round(), parts, duplicates="drop")
            for _, members in people.groupby(bands, observed=True):
                yield f"{name.capitalize()} {members[name].min():.0f} to {members[name].max():.0f}", members
    if _varies(people, "site"):
        for site in people["site"][people["site"] != ""].value_counts().index[:MOST_SITES]:
            yield f"Site {site}", people[people["site"] == site]


def _varies(rows: pd.DataFrame, name: str) -> bool:
    return name in rows and rows[name][rows[name] != ""].nunique() > 1


def _encode(column: pd.Series) -> np.ndarray:
    """A number beside whether it is missing, or a column for each category."""
    if pd.api.types.is_numeric_dtype(column):
        return np.column_stack([column, column.isna()])
    return pd.get_dummies(column).to_numpy(float)


def _out_of_fold(visits: pd.DataFrame, features: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """Ridge least squares on the class indicators. It ranks much as logistic regression would."""
    truth = np.eye(len(classes))[class_indices(visits["label"], classes)] - 1 / len(classes)
    repeats = visits["repeat"].to_numpy() if "repeat" in visits else np.ones(len(visits))
    parts = []
    for (repeat, _), tested in visits.groupby([repeats, "fold"]).indices.items():
        taught = np.setdiff1d(np.flatnonzero(repeats == repeat), tested)
        known = pd.DataFrame(features[taught])
        spread = known.std().where(lambda sd: sd > 0, np.inf)  # what does not vary in training is ignored
        scaled = np.nan_to_num((features - known.mean().to_numpy()) / spread.to_numpy())
        design = np.c_[scaled, np.ones(len(scaled))]
        weighted = design[taught].T * row_weights(visits.iloc[taught])
        slopes = np.linalg.solve(weighted @ design[taught] + np.eye(len(weighted)), weighted @ truth[taught])
        # Rounded, or the last digits would order people whom the confound cannot tell apart.
        scores = (1 / len(classes) + design[tested] @ slopes).round(3)
        parts.append(decide(visits.iloc[tested], scores, classes))
    return pd.concat(parts)


def _brief_score(first: pd.DataFrame, classes: Sequence[str], seed: int) -> dict[str, Any]:
    values = resample(
        first, classes, seed, draws=1000 if len(first) < 2000 else 200
    )  # then intervals are slim
    return {name: interval(values[name]) for name in ("auc", "balanced_accuracy")}
