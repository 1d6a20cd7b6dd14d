"""`check`: what a cohort holds, and what in it was skipped, duplicated and confounded."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from alveus.cohort.classes import by_severity, choose_classes
from alveus.cohort.cohort import Cohort
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.cohort.rows import counted, some
from alveus.cohort.write import write_cohort
from alveus.runtime.compute import Compute
from alveus.workflows.audit import audit
from alveus.workflows.options import split_options
from alveus.workflows.rows import listing

UNLABELLED = "(no label)"
MOST_LISTED = 20


@dataclass(frozen=True, eq=False)
class Checked:
    layout: str
    table: pd.DataFrame  # the cohort
    counts: pd.DataFrame  # label, people, visits, scans; of the scans that exist
    skipped: pd.DataFrame  # path, reason
    rows_without_scan: list[str]
    scans_without_row: list[str]
    notes: list[str] = field(default_factory=list)
    out: Path | None = None
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame)  # scans found to be of one person

    def __str__(self) -> str:
        kinds = ", ".join(sorted(set(self.table["modality"]) - {""}))
        parts = [f"Layout: {self.layout}{f' ({kinds})' if kinds else ''}", self.counts.to_string(index=False)]
        if len(self.skipped):
            reasons = self.skipped.groupby("reason", sort=False)["path"].agg(list)
            lines = [f"  {len(paths):,}: {reason} ({some(paths, 2)})" for reason, paths in reasons.items()]
            parts.append("\n".join([f"Skipped: {len(self.skipped):,}", *lines]))
        for title, names in (
            ("Rows without a scan", self.rows_without_scan),
            ("Scans without a row", self.scans_without_row),
        ):
            if names:
                parts.append(f"{title}: {len(names):,}\n  {some(names, MOST_LISTED)}")
        if len(self.pairs):
            shown = self.pairs[:MOST_LISTED].to_string(index=False, float_format="{:.2f}".format)
            rest = "\nThe rest are in merged.tsv after `train`." * (len(self.pairs) > MOST_LISTED)
            parts.append(f"Pairs of scans found to be of one person: {len(self.pairs):,}\n{shown}{rest}")
        parts += ["\n".join(self.notes)] * bool(self.notes)
        return "\n\n".join(parts + [f"Wrote {self.out}"] * bool(self.out))


def check(
    cohort: str | Path, out: str | Path | None = None, *, images: bool | None = None, **options: Any
) -> Checked:
    """Count what was found, and write it to `out` as a cohort table.

    `images` says whether to compare the images; by default, if that is quick. The options are the fields of
    ReadOptions and Compute.
    """
    reading, compute = split_options(options, ReadOptions, Compute)
    found = read_cohort(Path(cohort), reading)
    table = found.table
    exists = table["file"].map(os.path.exists)
    absent_pets = table["pet"][(table["pet_file"] != "") & ~table["pet_file"].map(os.path.exists)]
    missing = [*found.rows_without_scan, *table["path"][~exists], *absent_pets]
    audited = audit(table[exists], compute, images)
    subjects = audited.rows["subject"].reindex(table.index).fillna(table["subject"])
    recovered = (table["subject"] == "") & (table["modality"] == "image")
    found = replace(found, table=table.assign(subject=table["subject"].mask(recovered, subjects)))
    if out is not None:
        write_cohort(found, out := Path(out))
    notes = [
        note for note in found.notes if " without a scan: " not in note and " without a row: " not in note
    ]
    notes += _cautions(found) + audited.notes
    return Checked(
        found.layout,
        found.table,
        _counts(audited.rows),
        listing(found.skipped, audited.failed),
        missing,
        found.scans_without_row,
        notes,
        out,
        audited.pairs,
    )


def _counts(table: pd.DataFrame) -> pd.DataFrame:
    """A person whose diagnosis changed counts under each label. A scan without an ID counts as a person."""
    rows = table.assign(person=table["subject"].mask(table["subject"] == "", table["file"]))
    groups = rows.groupby("label").agg(
        people=("person", "nunique"), visits=("visit", "nunique"), scans=("file", "size")
    )
    if ((rows["subject"] == "") & (rows["modality"] == "image")).any():  # each picture is not a person
        groups = groups.assign(people=None, visits=None).dropna(axis=1)
    order = [*by_severity(set(groups.index) - {""}), *[""] * ("" in groups.index)]
    return groups.loc[order].rename(index={"": UNLABELLED}).reset_index()


def _cautions(cohort: Cohort) -> list[str]:
    table, notes = cohort.table, []
    classes = choose_classes(table["label"], None)
    if len(classes.names) > 1:
        names = [
            name if len(own := classes.members[name]) == 1 else f"{name}={'+'.join(own)}"
            for name in classes.names
        ]
        notes.append(f"Classes, the control class first: {some(names, MOST_LISTED)}")
    elif not classes.names:
        notes.append(
            "No scan has a label. Give a table with --labels, or name its column with --label-column."
        )
    unnamed = table["subject"] == ""
    if (pictures := int((unnamed & (table["modality"] == "image")).sum())) > 0:
        notes.append(
            f"No person ID for {counted(pictures, '2D image')}. Slices of one person on both sides of a "
            "split inflate the score, so training needs people: from a subject column, or from the images."
        )
    if (volumes := int(unnamed.sum()) - pictures) > 0:
        notes.append(
            f"No person ID for {counted(volumes, 'scan')}, so each counts as a person here. "
            "If someone was scanned twice, fill in the subject column of the table that --out writes."
        )
    padded = Counter(subject.lstrip("0") for subject in set(table["subject"]) if subject.isdigit())
    if twins := sorted(subject for subject in set(table["subject"]) if padded[subject.lstrip("0")] > 1):
        notes.append(f"IDs that differ only in leading zeros count as different people: {some(twins, 6)}.")
    return notes
