"""For `check`: who is duplicated and what is confounded, as `train` would find it."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from alveus.anatomy.prepare import Source
from alveus.cohort.classes import choose_classes
from alveus.evaluation.confounds import confound_scores
from alveus.evaluation.folds import assign_folds
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.views.loading import identify, make_ready
from alveus.views.slices import Slices
from alveus.workflows.likeness import identity_views
from alveus.workflows.people import find_people, shared_parts
from alveus.workflows.study import labelled_rows, listing, with_defaults

# Unless asked, `check` looks at the images only if that is quick. Seconds on one core, roughly:
PATIENCE, PER_PICTURE, PER_READING, PER_PREPARATION = 45.0, 0.004, 0.1, 3.0


@dataclass(frozen=True, eq=False)
class Audit:
    subjects: pd.Series  # for each row: the person as grouped, or else the table's own ID
    pairs: pd.DataFrame  # scans found to be of one person
    failed: pd.DataFrame  # path, reason
    notes: list[str]


def audit(table: pd.DataFrame, compute: Compute, images: bool | None = None) -> Audit:
    """`images` says whether to compare the images, which needs raw scans to be prepared."""
    rows = with_defaults(table, "T1")
    parts = [_compare(part, compute, images) for _, part in rows.groupby("modality")]
    if not parts:
        return Audit(table["subject"], pd.DataFrame(), pd.DataFrame(columns=["path", "reason"]), [])
    subjects = pd.concat([part.subjects for part in parts]).reindex(table.index).fillna(table["subject"])
    notes = [*dict.fromkeys(note for part in parts for note in part.notes)]
    notes += _confounds(rows.assign(subject=subjects))
    pairs, failed = pd.concat([part.pairs for part in parts]), listing(*(part.failed for part in parts))
    return Audit(subjects, pairs.reset_index(drop=True), failed, notes)


def _compare(rows: pd.DataFrame, compute: Compute, images: bool | None) -> Audit:
    modality = rows["modality"].iloc[0]
    reading = len(rows) * (PER_PICTURE if modality == "image" else PER_READING)
    if images is False or (images is None and reading > PATIENCE):
        return _by_id(rows, pd.DataFrame(), "The images were not compared for copies and repeat scans.")
    views = identity_views(modality) or (Slices(size=(8, 8)),)  # any view shows which pictures cannot be read
    scans, unread = identify(rows.assign(pet="", pet_file=""), Source.reference, compute)
    raw = sum(not (scan.is_picture or scan.source.space == "MNI" or scan.is_ready(views)) for scan in scans)
    if images is None and raw * PER_PREPARATION > PATIENCE:
        said = "Only exact copies were looked for, as finding repeat scans needs the scans to be prepared."
        return _by_id(rows, _exact_copies(scans.rows), said)
    scans, unprepared = make_ready(scans, views)
    if not len(scans):
        return Audit(rows["subject"], pd.DataFrame(), listing(unread, unprepared), [])
    people = find_people(scans, independent=True)
    grouped = people.scans.rows
    # A guess must not pass for an ID in the table that `check` writes: `train` would take it on trust.
    subjects = grouped["given_subject"] if people.doubt else grouped["subject"].mask(people.strays, "")
    return Audit(subjects, people.pairs, listing(unread, unprepared), people.notes)


def _by_id(rows: pd.DataFrame, pairs: pd.DataFrame, said: str) -> Audit:
    notes = [
        f"{said} --images compares them, as `train` always does.",
        *shared_parts(rows[rows["subject"] != ""]),
    ]
    return Audit(rows["subject"], pairs, pd.DataFrame(columns=["path", "reason"]), notes)


def _exact_copies(rows: pd.DataFrame) -> pd.DataFrame:
    named = rows[["key", "path", "subject"]]
    later = named[named.duplicated("key")].rename(columns={"path": "other_path", "subject": "other_subject"})
    return named.drop_duplicates("key").merge(later).drop(columns="key").assign(kind="copy", similarity=1.0)


def _confounds(rows: pd.DataFrame) -> Iterator[str]:
    classes = choose_classes(rows["label"], None)
    rows = labelled_rows(rows, classes)[0]
    rows = rows[(rows["subject"] != "") | (rows["modality"] != "image")]
    if rows["label"].nunique() < max(2, len(classes.names)):
        return
    rows = rows.assign(subject=rows["subject"].mask(rows["subject"] == "", rows["file"]))
    try:
        rows = rows.assign(fold=assign_folds(rows, folds=5, seed=0))
    except AlveusError as error:
        yield f"With the default folds, `train` would refuse: {error}"
        return
    for name, scores in confound_scores(rows, classes.names).items():
        area = "AUC {value:.2f}, 95% interval {low:.2f} to {high:.2f}".format(**scores["auc"])
        if name != "together":
            confounded = scores["auc"]["low"] > 0.5
            yield (
                f"Confounded: {name} alone predicts the label ({area})."
                if confounded
                else f"No confound found in {name} ({area})."
            )
