"""What every verb does with a cohort's rows. Nothing here needs torch, which is slow to import."""

from pathlib import Path

import pandas as pd

from alveus.cohort.classes import Classes


def labelled_rows(table: pd.DataFrame, classes: Classes) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of these classes, labelled with their names, and the other rows with a `reason`."""
    names = table["label"].map({label: classes.of(label) for label in table["label"].unique()})
    others = table[names == ""]
    reasons = [
        f"Its label, {label}, is not a class." if label else "It has no label." for label in others.label
    ]
    return table.assign(label=names)[names != ""], others.assign(reason=reasons)


def with_defaults(rows: pd.DataFrame, modality: str) -> pd.DataFrame:
    """Where nothing says otherwise, a scan is of this modality, and raw unless it is a gray-matter map."""
    modalities = rows["modality"].replace("", modality)
    usual_space = modalities.map(lambda kind: "MNI" if kind == "GM" else "native")
    return rows.assign(modality=modalities, space=rows["space"].mask(rows["space"] == "", usual_space))


def listing(*tables: pd.DataFrame) -> pd.DataFrame:
    """The path and reason of these tables' rows; a `message` serves as the reason."""
    parts = [
        table.assign(reason=table.get("reason", table.get("message")))[["path", "reason"]] for table in tables
    ]
    return pd.concat(parts, ignore_index=True)


def is_synthetic(rows: pd.DataFrame) -> bool:
    return bool(rows["site"].isin(["synthetic", "simulated"]).any())


def cohort_name(cohort: Path) -> str:
    """A table is usually called cohort.tsv, so its folder says more."""
    cohort = cohort.resolve()
    return cohort.name if cohort.is_dir() else f"{cohort.parent.name}/{cohort.name}"
