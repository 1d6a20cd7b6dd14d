"""The page of `prepare`: every scan's overlays, the worst first."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from alveus.anatomy.quality import ORDINARY
from alveus.reports.page import write_page

EMBEDDED = 60  # pictures in the page itself; the rest load from their folders as the reader scrolls to them
SHOWN = {
    "icv_ml": ("Intracranial", ",.0f", "ml"),
    "gm_ml": ("Gray matter", ",.0f", "ml"),
    "wm_ml": ("White matter", ",.0f", "ml"),
    "hippocampus_left_ml": ("Left hippocampus", ".2f", "ml"),
    "hippocampus_right_ml": ("Right hippocampus", ".2f", "ml"),
    "precuneus_left_suvr": ("Left precuneus", ".2f", "SUVR"),
    "precuneus_right_suvr": ("Right precuneus", ".2f", "SUVR"),
}


@dataclass(frozen=True)
class Figure:
    """One scan's picture, which lies in a file beside the page."""

    file: Path
    size: tuple[int, int]  # width and height in pixels
    legend: str
    grades: dict[str, float]  # of its quality checks


def write_prepare_page(
    path: Path,
    title: str,
    table: pd.DataFrame,
    figures: Sequence[Sequence[Figure]],
    *,
    skipped: pd.DataFrame,
    notes: Sequence[str],
    synthetic: bool,
) -> None:
    """`table` is that of volumes.tsv, and `figures` holds each row's."""
    urgency = np.select(
        [table["status"] == "failed", table["outlier"] != "", table["status"] == "warning"], [0, 1, 2], 3
    )
    # Scans of one protocol often tie on quality, since their resolution decides it.
    shortfalls = [sum(grade - 100 for each in row for grade in each.grades.values()) for row in figures]
    order = np.lexsort([np.array(shortfalls), table["quality"].to_numpy(float), urgency])
    rows = table.to_dict("records")
    scans = [
        rows[index]
        | {
            "figures": [(figure, _source(figure, path, rank < EMBEDDED)) for figure in figures[index]],
            "shown": [
                (*form, rows[index][name]) for name, form in SHOWN.items() if pd.notna(rows[index].get(name))
            ],
        }
        for rank, index in enumerate(order)
    ]
    used = table[table["status"] != "failed"]
    write_page(
        path,
        "prepare.html",
        title=title,
        scans=scans,
        counts={status: int((table["status"] == status).sum()) for status in ("ok", "warning", "failed")},
        outliers=int((table["outlier"] != "").sum()),
        quality=used["quality"].astype(float),
        ordinary=ORDINARY,
        embedded=EMBEDDED,
        skipped=skipped,
        notes=notes,
        synthetic=synthetic,
    )


def _source(figure: Figure, page: Path, embed: bool) -> str:
    if embed:
        return f"data:image/jpeg;base64,{base64.b64encode(figure.file.read_bytes()).decode()}"
    return quote(figure.file.relative_to(page.parent).as_posix())
