"""The one table of who was scanned, which every layout yields."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

# Unknown text is "", and an unknown number NaN.
COLUMNS = {
    "path": str,  # as the user knows it: as in the table, or relative to the folder
    "file": str,  # absolute
    "subject": str,
    "label": str,
    "session": str,
    "slice": float,
    "pet": str,  # the same visit's PET, as the user knows it
    "pet_file": str,
    "modality": str,  # T1, FDG, GM, or "image" for a 2D picture
    "space": str,  # native or MNI
    "age": float,
    "sex": str,  # F or M
    "site": str,
    "fold": str,
    "part": str,  # the published part that the file lay in: train, validation or test
    "years": float,  # since the person's first visit
    "visit": int,  # unique in the cohort, and rising with time within a person
}


@dataclass(frozen=True, eq=False)
class Cohort:
    table: pd.DataFrame  # COLUMNS; a row per scan, in the user's order
    skipped: pd.DataFrame  # path, reason
    notes: list[str] = field(default_factory=list)  # what was assumed, and what did not match
    layout: str = "table"
    rows_without_scan: list[str] = field(default_factory=list)  # people or files that a table names in vain
    scans_without_row: list[str] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)  # those that were read
