"""A cohort as a table that the user can edit, and that reads back the same from wherever it is put."""

import os
from pathlib import Path

from alveus.cohort.cohort import COLUMNS, Cohort
from alveus.runtime.errors import AlveusError
from alveus.runtime.files import write_table

ALWAYS_WRITTEN = ("path", "subject", "label")


def write_cohort(cohort: Cohort, out: Path) -> None:
    if out.is_dir() or out.suffix.lower() not in (".tsv", ".csv", ".txt"):
        raise AlveusError(f"--out is {out}. Give the name of a table to write, such as cohort.tsv.")
    if out.exists() and any(out.samefile(table) for table in cohort.tables):
        raise AlveusError(
            f"--out would replace {out.name}, which this cohort was read from. Give another name."
        )
    folder = out.parent.resolve()
    table = cohort.table.assign(
        path=[_relative(file, folder) for file in cohort.table["file"]],
        pet=[file and _relative(file, folder) for file in cohort.table["pet_file"]],
        years=cohort.table["years"] if cohort.table["years"].gt(0).any() else float("nan"),
    )
    filled = (table.notna() & (table != "")).any()
    names = [name for name in COLUMNS if name in ALWAYS_WRITTEN or filled[name]]
    table = table[[name for name in names if name not in ("file", "pet_file", "visit")]]
    try:
        write_table(out, table.rename(columns={"years": "years_since_first_visit"}))
    except OSError as error:
        raise AlveusError(f"--out {out} cannot be written: {error.strerror}. Give another place.") from None


def _relative(file: str, folder: Path) -> str:
    try:
        inside = file.removeprefix(f"{folder}{os.sep}")
        path = (inside if inside != file else os.path.relpath(file, folder)).replace(os.sep, "/")
    except ValueError:  # on another Windows drive
        return file
    return (
        path if path[0].isalnum() or path.startswith("..") else f"./{path}"
    )  # or ~ and spaces would be lost
