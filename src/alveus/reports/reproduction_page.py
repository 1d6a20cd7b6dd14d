"""The page of `reproduce`: a paper's figures beside ours under its split, and ours split by person."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alveus.methods.experiments import Paper
from alveus.reports.page import write_page

COLUMNS = {"paper": "paper_split", "person": "by_person"}


@dataclass(frozen=True)
class ReproductionPage:
    method: str
    paper: Paper
    cohort: str
    second_cohort: str  # or ""
    classes: Sequence[str]  # of the main task
    synthetic: bool
    # By experiment, then by "paper" or "person": a `reason`, or `metrics`, `classes`, `leaked`, `shape`,
    # `epochs`, `notes` and `departures` (for each setting that is not the paper's, ours and the paper's).
    cells: Mapping[str, Mapping[str, Mapping[str, Any]]]
    timings: Mapping[str, Sequence[float]]  # by method: ms before and after fusion
    failed: pd.DataFrame  # path, reason
    notes: Sequence[str]
    facts: Mapping[str, Any]


def summary_table(page: ReproductionPage) -> pd.DataFrame:
    """A row per experiment that has been asked for, with its accuracies and AUCs from 0 to 1."""
    rows = []
    for experiment in page.paper.experiments:
        if cells := page.cells.get(experiment.name):
            row = {
                "row": experiment.name,
                "paper_accuracy": experiment.reported.get("accuracy", np.nan) / 100,
            }
            for metric in ("accuracy", "auc"):
                for column, name in COLUMNS.items():
                    found = cells.get(column, {}).get("metrics", {}).get(metric, {}).get("value")
                    row[f"{name}_{metric}"] = np.nan if found is None else found
            row["leaky"] = cells.get("paper", {}).get("leaked") is not None
            reasons = dict.fromkeys(cell["reason"] for cell in cells.values() if "reason" in cell)
            rows.append(row | {"not_run": " ".join(reasons)})
    return pd.DataFrame(rows, columns=None if rows else ["row", "not_run"])


def write_reproduction_page(path: Path, page: ReproductionPage) -> None:
    scored = [
        (name, cell) for name, cells in page.cells.items() for cell in cells.values() if "metrics" in cell
    ]
    changed: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    away, published = (
        {row.name for row in page.paper.experiments if row.other_cohort},
        page.paper.protocol.shape,
    )
    shapes: dict[str, dict[str, None]] = defaultdict(dict)
    for name, cell in scored:
        split = "split by person" if cell["leaked"] is None else "split by scan"
        shapes[name if name in away else split][cell["shape"]] = None
        if name not in away and cell["shape"] != published:
            changed[split, cell["shape"], published][name] = None
        for setting, (ours, theirs) in cell["departures"].items():
            changed[setting, _as_typed(ours), _as_typed(theirs)][name] = None
    every = len({name for name, _ in scored})
    departures = [
        (*key, "all" if len(names) == every else ", ".join(names)) for key, names in changed.items()
    ]
    write_page(
        path,
        "reproduction.html",
        page=page,
        synthetic=page.synthetic,
        shapes=shapes,
        epochs=sorted({count for _, cell in scored for count in cell["epochs"]}),
        leaked=[cell["leaked"] for _, cell in scored if cell["leaked"] is not None],
        departures=pd.DataFrame(departures, columns=["setting", "here", "the paper's", "rows"]),
        method_notes=list(dict.fromkeys(note for _, cell in scored for note in cell["notes"])),
    )


def _as_typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
