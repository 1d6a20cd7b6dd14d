"""The mean explanation over people, at a cost that does not grow with their number."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import pandas as pd
from torch import Tensor

from alveus.evaluation.decisions import first_visits
from alveus.explain.case import Case
from alveus.explain.evidence import Evidence
from alveus.explain.explainers import EXPLAINERS, Explainer
from alveus.explain.gradients import pattern
from alveus.explain.hiding import lime_sketch

MOST_PEOPLE = 100
MOST_COSTLY_PEOPLE = 24  # where a network must go through a volume for each, or regions be hidden
MOST_LIME_PEOPLE = 10  # each costs hundreds of passes
SLICES_EACH = 4  # of a stack, for a gradient; the next person gives the next ones


def sketch_for(default: str, costly: bool) -> tuple[Explainer, int]:
    """A cheap stand-in for a method's explainer, whose noise averages out; and over how many people.

    Where the method's own does without gradients, so does this: they are missing, or not to be trusted.
    """
    if default == "lime":
        return replace(EXPLAINERS[default], shares=lime_sketch), MOST_LIME_PEOPLE
    if default == "occlusion":
        return EXPLAINERS[default], MOST_COSTLY_PEOPLE
    return EXPLAINERS["pattern"], MOST_COSTLY_PEOPLE if costly else MOST_PEOPLE


def some_patients(predictions: pd.DataFrame, control: str, most: int) -> pd.DataFrame:
    """One row from the earliest visit of each of a fixed draw of people who are not controls."""
    first = first_visits(predictions)
    visits = first["visit"][first["label"] != control]
    rows = predictions[predictions["visit"].isin(visits)].sample(frac=1, random_state=0)
    return rows.drop_duplicates("visit").head(most)


def mean_evidence(cases: Iterable[Case], explain: Callable[[Case], list[Tensor]] = pattern) -> list[Evidence]:
    totals: list[Tensor] = []
    for count, case in enumerate(cases, 1):
        totals = totals or case.zeros()
        depth = case.scan[0].shape[-1]
        stride = -(-depth // SLICES_EACH) if case.by_slice and explain is pattern else 1
        chosen = (..., slice(count % stride, None, stride))
        scan, control = ([view[chosen] for view in views] for views in (case.scan, case.control))
        weight = stride * scan[0].shape[-1] / depth  # 1, unless the slices do not divide evenly
        part = replace(case, scan=scan, control=control, seed=count)
        for total, shares in zip(totals, explain(part), strict=True):
            total[chosen] += weight * shares.nan_to_num()
    return Evidence.of(case, [total / count for total in totals])
