"""The page for a cross-validated run, or for a trained run scored on another cohort."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alveus.evaluation.comparison import compare
from alveus.evaluation.confounds import subgroup_scores
from alveus.evaluation.decisions import first_visits
from alveus.reports.page import colour, write_page
from alveus.reports.run_figures import History, age_chart, reliability_chart, roc_chart, training_chart

BASELINE, DEMOGRAPHICS = "linear", "age-sex"
FEW_PEOPLE = 20  # in a class, below which resampling understates the uncertainty


@dataclass(frozen=True, eq=False)
class MeanExplanation:
    image: str  # from page.picture or page.chart; or "", and then the caption says why there is none
    caption: str
    regions: pd.DataFrame = field(
        default_factory=pd.DataFrame
    )  # ranked, with columns as they are to be shown


@dataclass(frozen=True, eq=False)
class MethodResult:
    name: str
    predictions: pd.DataFrame
    metrics: Mapping[str, Any]  # from metrics.score
    histories: Sequence[History] = ()  # one for each fold
    seconds: float | None = None
    notes: Sequence[str] = ()
    shuffled: Mapping[str, Any] | None = None  # from comparison.shuffled_control
    explanation: MeanExplanation | None = None


@dataclass(frozen=True, eq=False)
class RunPage:
    cohort: str  # its name
    classes: Sequence[str]
    rows: pd.DataFrame
    methods: Sequence[MethodResult]  # the first gives the headline
    evaluated_run: str = ""  # the name of the run that was scored on this cohort; "" for cross-validation
    synthetic: bool = False
    left_out: pd.DataFrame = field(default_factory=pd.DataFrame)  # path, reason
    warned: pd.DataFrame = field(default_factory=pd.DataFrame)  # path, reason
    merged: pd.DataFrame = field(default_factory=pd.DataFrame)  # pairs of scans found to be of one person
    notes: Sequence[str] = ()
    confounds: Mapping[str, Any] | None = None  # from confounds.confound_scores
    facts: Mapping[str, object] = field(default_factory=dict)  # settings and versions


def write_run_page(path: Path, page: RunPage) -> None:
    people = first_visits(page.rows).drop_duplicates("subject")
    methods = [_describe_method(page, index) for index in range(len(page.methods))]
    predictions = [method.predictions for method in page.methods]
    has_contrast = people["label"].nunique() > 1
    write_page(
        path,
        "run.html",
        page=page,
        synthetic=page.synthetic,
        methods=methods,
        baseline=BASELINE,
        people=len(people),
        scans=page.rows["path"].nunique(),
        folds=0 if page.evaluated_run else predictions[0]["fold"].nunique(),
        cohort=[_describe_class(page.rows, people, name) for name in page.classes],
        findings=list(_findings(page, methods, people)),
        ages=age_chart(people, page.classes) if people["age"].nunique() > 1 else "",
        roc=roc_chart(predictions, page.classes) if has_contrast else "",
        reliability=reliability_chart(predictions, page.classes) if has_contrast else "",
    )


def _describe_method(page: RunPage, index: int) -> dict[str, Any]:
    method = page.methods[index]
    baseline = next((other for other in page.methods if other.name == BASELINE), method)
    histories = [history for history in method.histories if history]
    comparable = (
        baseline is not method and method.predictions["visit"].isin(baseline.predictions["visit"]).any()
    )
    return {
        **vars(method),
        "tint": colour(index),
        "difference": compare(method.predictions, baseline.predictions, page.classes) if comparable else None,
        "subgroups": {} if method.name == DEMOGRAPHICS else subgroup_scores(method.predictions, page.classes),
        "curves": [training_chart(histories, name, colour(index)) for name in ("loss", "auc") if histories],
    }


def _describe_class(rows: pd.DataFrame, people: pd.DataFrame, name: str) -> dict[str, Any]:
    rows, people = rows[rows["label"] == name], people[people["label"] == name]
    return {
        "name": name,
        "people": len(people),
        "visits": rows["visit"].nunique(),
        "scans": rows["path"].nunique(),
        "age": people["age"].mean(),
        "age_sd": people["age"].std(),
        "women": (people["sex"][people["sex"] != ""] == "F").mean(),
    }


def _findings(page: RunPage, methods: Sequence[dict[str, Any]], people: pd.DataFrame) -> Iterator[str]:
    """What a reader should know before quoting the headline, in plain words."""
    name, area = methods[0]["name"], methods[0]["metrics"]["auc"]
    counts = people["label"].value_counts()
    if absent := [label for label in page.classes if label not in counts]:
        yield f"Nobody starts in class {' or '.join(absent)}, so scores that need them are left blank or out."
    if area["low"] <= 0.5 <= area["high"]:
        yield f"The interval for the AUC of {name} includes 0.5: it has not been shown to beat chance."
    for method in methods:
        if method["difference"] and np.isfinite(method["difference"]["auc"]["value"]):
            yield _verdict(method["name"], method["difference"]["auc"])
    yield from _confounding(page.confounds or {}, methods[0])
    if counts.min() < FEW_PEOPLE:
        yield (
            f"The smallest class, {counts.idxmin()}, has only {counts.min()}. With so few people the true "
            "uncertainty is wider than the intervals say, above all for a score near 1."
        )
    if len(page.merged):
        yield "Some scans were found from their images to be of one person, and count as one: see Checks."
    if count := len(page.left_out):
        yield f"{count:,} {'file was' if count == 1 else 'files were'} left out: see Checks."


def _verdict(name: str, difference: Mapping[str, Any]) -> str:
    size = f"{abs(difference['value']):.3f}"
    if difference["within_noise"]:
        return (
            f"{name} and {BASELINE} differ by {size} in AUC, which is within noise: neither is shown better."
        )
    side = "higher" if difference["value"] > 0 else "lower"
    return f"{name} scores {size} {side} in AUC than {BASELINE}, which is more than noise."


def _confounding(confounds: Mapping[str, Any], method: Mapping[str, Any]) -> Iterator[str]:
    telling = [
        f"{name} (AUC {scores['auc']['value']:.2f})"
        for name, scores in confounds.items()
        if name != "together" and scores["auc"]["low"] > 0.5
    ]
    if telling:
        yield f"The label can be predicted in part from {' or from '.join(telling)} alone."
    for group, scores in method["subgroups"].items():
        if group.startswith("Matched") and np.isfinite(scores.get("auc", {}).get("value", np.nan)):
            yield (
                f"Among {scores['people']:,} people {group.lower()}, "
                f"the AUC of {method['name']} is {scores['auc']['value']:.2f}."
            )
