"""For `check`: who is duplicated and what is confounded, as `train` would find it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from alveus.anatomy.prepare import Source
from alveus.cohort.classes import choose_classes
from alveus.evaluation.confounds import confound_scores
from alveus.evaluation.decisions import first_visits
from alveus.evaluation.folds import assign_folds
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError, ScanError
from alveus.views.loading import identify, make_ready, seconds_to_prepare
from alveus.views.scans import Scans, View
from alveus.views.slices import Slices
from alveus.workflows.likeness import identity_views
from alveus.workflows.people import People, find_people, shared_parts
from alveus.workflows.rows import labelled_rows, listing, with_defaults

PATIENCE = 45.0  # seconds: unless asked, `check` looks at the images only if that takes less
ENOUGH_PER_CLASS = 400  # people, to show a confound


@dataclass(frozen=True, eq=False)
class Audit:
    rows: pd.DataFrame  # whose subject and visit follow the images, where those could be trusted
    pairs: pd.DataFrame  # scans found to be of one person
    failed: pd.DataFrame  # path, reason
    notes: list[str]


def audit(table: pd.DataFrame, compute: Compute, images: bool | None = None) -> Audit:
    """`images` says whether to compare the images, which needs raw scans to be prepared."""
    rows = with_defaults(table, "T1")
    parts = [_compare(part, compute, images) for _, part in rows.groupby("modality")]
    if not parts:
        return Audit(table, pd.DataFrame(), pd.DataFrame(columns=["path", "reason"]), [])
    rows.update(pd.concat([part.rows[["subject", "visit"]] for part in parts]))
    notes = [*dict.fromkeys(note for part in parts for note in part.notes)]
    notes += _confounds(rows)
    pairs, failed = pd.concat([part.pairs for part in parts]), listing(*(part.failed for part in parts))
    return Audit(rows, pairs.reset_index(drop=True), failed, notes)


def _compare(rows: pd.DataFrame, compute: Compute, images: bool | None) -> Audit:
    if images is False or (images is None and seconds_to_prepare(rows, cached=True) > PATIENCE):
        return _by_id(rows, pd.DataFrame(), "The images were not compared for copies and repeat scans.")
    views = identity_views(rows["modality"].iloc[0])
    scans, unread = identify(rows.assign(pet="", pet_file=""), Source.reference, compute)
    waiting = scans.rows.iloc[[position for position, scan in enumerate(scans) if not scan.is_ready(views)]]
    if images is None and seconds_to_prepare(waiting) > PATIENCE:
        said = "Only exact copies were looked for, as finding repeat scans needs the scans to be prepared."
        return _by_id(rows, _exact_copies(scans.rows), said)
    try:
        people, failed = _find(scans, views)
    except ScanError:  # from a picture; making any view of each sets aside those that cannot be read
        people, failed = _find(scans, [Slices(size=(8, 8))])
    if people is None:
        return Audit(rows, pd.DataFrame(), listing(unread, failed), [])
    grouped = people.scans.rows
    # A guess must not pass for an ID in the table that `check` writes: `train` would take it on trust.
    trusted = grouped[:0] if people.doubt else grouped[~people.strays]
    return Audit(trusted, people.pairs, listing(unread, failed), people.notes)


def _find(scans: Scans, views: Sequence[View]) -> tuple[People | None, pd.DataFrame]:
    scans, failed = make_ready(scans, views)
    return find_people(scans, independent=True) if len(scans) else None, failed


def _by_id(rows: pd.DataFrame, pairs: pd.DataFrame, said: str) -> Audit:
    notes = [
        f"{said} --images compares them, as `train` always does.",
        *shared_parts(rows[rows["subject"] != ""]),
    ]
    return Audit(rows, pairs, pd.DataFrame(columns=["path", "reason"]), notes)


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
    rows = first_visits(rows).sample(frac=1, random_state=0).groupby("label").head(ENOUGH_PER_CLASS)
    for name, scores in confound_scores(rows, classes.names).items():
        area = "AUC {value:.2f}, 95% interval {low:.2f} to {high:.2f}".format(**scores["auc"])
        if name != "together":
            confounded = scores["auc"]["low"] > 0.5
            yield (
                f"Confounded: {name} alone predicts the label ({area})."
                if confounded
                else f"No confound found in {name} ({area})."
            )
