"""A scan's regional measures beside the controls': tables, charts against age, and change per year."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alveus.evaluation.norms import Norms, Standing, covariates_of
from alveus.reports.evidence_pictures import region_title

SHORTEST_FOLLOW_UP = 0.25  # years; over less, a rate would be mostly noise
CHARTED = 3  # the first regions of each group


@dataclass(frozen=True)
class Group:
    title: str
    suffix: str  # of its measures' names
    unit: str
    regions: tuple[str, ...]  # those that Alzheimer's disease changes most


GROUPS = (
    Group(
        "Volumes",
        "ml",
        "ml",
        (
            "hippocampus",
            "entorhinal_cortex",
            "lateral_ventricle",
            "inferior_lateral_ventricle",
            "amygdala",
            "gm",
        ),
    ),
    Group(
        "FDG uptake",
        "suvr",
        "SUVR",
        (
            "posterior_cingulate_gyrus",
            "precuneus",
            "angular_gyrus",
            "supramarginal_gyrus",
            "middle_temporal_gyrus",
            "inferior_temporal_gyrus",
        ),
    ),
)


@dataclass(frozen=True)
class Visit:
    session: str
    years: float  # from any one moment; NaN if unknown
    age: float
    probabilities: Sequence[float]  # empty if there is no answer
    measures: Mapping[str, float]
    is_this: bool = False


def describe_groups(norms: Norms, visits: Sequence[Visit], sex: str) -> Iterator[dict[str, Any]]:
    """For each kind of measure that this visit has, what its section shows."""
    this = next(visit for visit in visits if visit.is_this)
    standings = norms.standings(this.measures, this.age, sex)
    person = covariates_of(this.measures, this.age, sex)
    for group in GROUPS:
        every = [name.rpartition("_")[0] for name in this.measures if name.endswith(f"_{group.suffix}")]
        regions = [name for name in every if not name.endswith(("_left", "_right")) and name != "icv"]
        main = [region for region in group.regions if region in regions]
        if not main:
            continue
        rows = {region: _row(region, group, this.measures, standings) for region in regions}
        fitted = norms.regression(f"{main[0]}_{group.suffix}", person)
        yield {
            **vars(group),
            "rows": [rows[region] for region in main],
            "others": [rows[region] for region in sorted(set(regions) - set(main))],
            "fitted": fitted,
            "charts": [_chart(region, group, norms, person, visits) for region in main[:CHARTED]],
            "course": [_course(region, group, visits) for region in main],
        }


def change_per_year(years: Sequence[float], values: Sequence[float]) -> float:
    """As a share, from a straight line through the logarithms. NaN if the visits span too little time."""
    when, what = np.array(years, float), np.array(values, float)
    known = np.isfinite(when) & (what > 0)
    if not known.any() or np.ptp(when[known]) < SHORTEST_FOLLOW_UP:
        return np.nan
    return float(np.expm1(np.polyfit(when[known], np.log(what[known]), 1)[0]))


def is_unusual(region: str, standing: Standing) -> bool:
    """Beyond the controls' range on the side of disease: high for spaces of fluid, low for all else."""
    fluid = "ventricle" in region or region == "csf"
    return standing.percentile > 95 if fluid else standing.percentile < 5


def _row(
    region: str, group: Group, measures: Mapping[str, float], standings: Mapping[str, Standing]
) -> dict[str, Any]:
    sides = [side for side in ("left", "right") if f"{region}_{side}_{group.suffix}" in measures] or [""]
    cells = []
    for side in sides:
        name = "_".join(filter(None, (region, side, group.suffix)))
        standing = standings.get(name)
        unusual = standing is not None and is_unusual(region, standing)
        cells.append({"side": side, "value": measures[name], "standing": standing, "unusual": unusual})
    return {"title": region_title(region), "cells": cells}


def _course(region: str, group: Group, visits: Sequence[Visit]) -> dict[str, Any]:
    values = [visit.measures.get(f"{region}_{group.suffix}", np.nan) for visit in visits]
    rate = change_per_year([visit.years for visit in visits], values)
    return {"title": region_title(region), "found": values, "rate": rate}


def _chart(
    region: str, group: Group, norms: Norms, person: Mapping[str, float], visits: Sequence[Visit]
) -> dict[str, Any] | None:
    """The controls' band against age and the person's visits, with places from 0 to 1, upwards."""
    name = f"{region}_{group.suffix}"
    fitted = norms.regression(name, person)
    if fitted is None or fitted.ages is None:
        return None
    seen = [visit for visit in visits if np.isfinite(visit.age + visit.measures.get(name, np.nan))]
    own_ages, values = np.array([(visit.age, visit.measures[name]) for visit in seen]).reshape(-1, 2).T
    ages = np.linspace(min([fitted.ages[0], *own_ages - 2]), max([fitted.ages[1], *own_ages + 2]), 13)
    curve = [fitted.standing(name, 1, {**person, "age": age}) for age in ages]
    lines = {part: np.array([getattr(each, part) for each in curve]) for part in ("low", "median", "high")}
    bottom, top = min([*lines["low"], *values]), max([*lines["high"], *values])
    bottom, top = max(bottom - 0.12 * (top - bottom), 0), top + 0.12 * (top - bottom)

    def placed(across: np.ndarray, up: np.ndarray) -> list[list[float]]:
        return list(np.c_[(across - ages[0]) / np.ptp(ages), (up - bottom) / (top - bottom)].tolist())

    return {
        "title": region_title(region),
        "band": placed(ages, lines["low"]) + placed(ages, lines["high"])[::-1],
        "median": placed(ages, lines["median"]),
        "visits": placed(own_ages, values),
        "this": [visit.is_this for visit in seen],
        "ages": _ticks(ages[0], ages[-1]),
        "levels": _ticks(bottom, top),
    }


def _ticks(low: float, high: float) -> list[tuple[str, float]]:
    """Two to five round numbers, each with its place from 0 to 1."""
    steps = 10 ** np.floor(np.log10((high - low) / 5)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax(steps >= (high - low) / 5)]
    marks = step * np.arange(np.ceil(low / step), high / step)
    return [(f"{mark:g}", (mark - low) / (high - low)) for mark in marks]
