"""Rows grouped into people."""

from dataclasses import dataclass, field

import pandas as pd

from alveus.runtime.errors import AlveusError
from alveus.views.scans import Scans, View


@dataclass(frozen=True)
class People:
    scans: Scans  # whose subject and visit columns now follow the grouping
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame)  # the rows that were found to be one person's
    notes: list[str] = field(default_factory=list)


def identity_views(modality: str) -> tuple[View, ...]:
    """The views that `find_people` reads, so that they are made in the same pass as the methods' own."""
    return ()


def find_people(scans: Scans, independent: bool) -> People:
    rows = scans.rows
    unnamed = rows["subject"] == ""
    if (unnamed & (rows["modality"] == "image")).any() and not independent:
        raise AlveusError("These 2D images have no person IDs. Add a subject column.")
    return People(Scans(rows.assign(subject=rows["subject"].mask(unnamed, rows["path"])), scans.compute))
