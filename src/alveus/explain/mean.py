"""The mean explanation over people, at a cost that does not grow with their number."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import pandas as pd
from torch import Tensor

from alveus.evaluation.decisions import first_visits
from alveus.explain.case import Case
from alveus.explain.evidence import Evidence
from alveus.explain.explainers import EXPLAINERS, Explainer
from alveus.explain.hiding import lime_sketch

MOST_PEOPLE = 100
MOST_COSTLY_PEOPLE = 24  # where a network must go through a volume for each, or regions be hidden
MOST_LIME_PEOPLE = 10  # each costs hundreds of passes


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


def mean_evidence(cases: Iterable[Case], explain: Callable[[Case], list[Tensor]]) -> list[Evidence]:
    totals: list[Tensor] = []
    for count, case in enumerate(cases, 1):
        totals = totals or case.zeros()
        for total, shares in zip(totals, explain(replace(case, seed=count)), strict=True):
            total += shares.nan_to_num()
    return Evidence.of(case, [total / count for total in totals])
