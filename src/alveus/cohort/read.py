"""A cohort from a table, a folder or single scans."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from alveus.cohort.cohort import COLUMNS, Cohort
from alveus.cohort.options import ReadOptions
from alveus.runtime.errors import AlveusError


def read_cohort(source: Path, options: ReadOptions) -> Cohort:
    if not source.exists():
        raise AlveusError(f"{source} does not exist. Give a cohort table or a folder of scans.")
    return read_inputs([source], options)


def read_inputs(inputs: Sequence[Path], options: ReadOptions) -> Cohort:
    table = pd.concat([_rows(Path(path)) for path in inputs], ignore_index=True).reindex(columns=COLUMNS)
    for name, kind in COLUMNS.items():
        table[name] = table[name].fillna("").astype(str) if kind is str else pd.to_numeric(table[name])
    table["modality"] = options.modality or table.modality
    table.loc[table.path.str.contains(r"\.(?:png|jpe?g|tiff?)$", case=False), "modality"] = "image"
    table["space"] = options.space or table.space
    person = table.subject.where(table.subject != "", table.file)
    table["visit"] = table.groupby([person, "session", "label"]).ngroup()
    return Cohort(table, pd.DataFrame(columns=["path", "reason"]))


def _rows(path: Path) -> pd.DataFrame:
    if path.suffix not in (".tsv", ".csv"):
        return pd.DataFrame({"path": [str(path)], "file": [str(path.absolute())]})
    rows = pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",", dtype=str)
    for name, absolute in (("path", "file"), ("pet", "pet_file")):
        if name in rows:
            rows[absolute] = rows[name].map(
                lambda cell: str(path.absolute().parent / cell), na_action="ignore"
            )
    return rows
