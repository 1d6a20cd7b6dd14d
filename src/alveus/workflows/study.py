"""From a cohort to what can be learned from: labelled, prepared scans, grouped into people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from alveus.anatomy.prepare import Source
from alveus.cohort.classes import Classes, choose_classes
from alveus.cohort.cohort import Cohort
from alveus.evaluation.folds import assign_folds
from alveus.methods.method import Method, Task
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.runtime.progress import say
from alveus.views.loading import identify, make_ready
from alveus.views.scans import Scans, View
from alveus.workflows.likeness import identity_views
from alveus.workflows.options import TrainOptions
from alveus.workflows.people import People, find_people
from alveus.workflows.rows import labelled_rows, listing, with_defaults


@dataclass(frozen=True)
class Study:
    task: Task
    classes: Classes
    scans: Scans  # labelled with class names
    failed: pd.DataFrame  # path, reason: scans that should have been used, but cannot be
    left_out: pd.DataFrame  # path, reason: files that are no part of this study
    notes: list[str]
    people: People | None = None  # once the scans are prepared


def open_study(cohort: Cohort, options: TrainOptions, compute: Compute, folded: bool = True) -> Study:
    """Decide what is to be learned, and refuse what can be refused before any scan is prepared.

    `folded` says that the people will be split into the options' folds.
    """
    classes = choose_classes(cohort.table["label"], options.classes)
    if len(classes.names) < 2:
        raise AlveusError(
            f"Training needs two classes, but the cohort has {', '.join(classes.names) or 'no labels'}. "
            "Give the table a label column, or join one with --labels."
        )
    rows, unlabelled = labelled_rows(cohort.table, classes)
    rows = with_defaults(rows, "T1")
    if len(modalities := rows["modality"].value_counts()) > 1:
        raise AlveusError(
            f"The cohort mixes {' and '.join(f'{n} {kind}' for kind, n in modalities.items())} scans, but a "
            "model learns one kind. Keep one, or put each visit's PET in the pet column of its T1."
        )
    has_pet = rows["pet_file"] != ""
    paired = has_pet.mean() > 0.5 if options.pairs is None else options.pairs
    if paired and not has_pet.any():
        raise AlveusError("--pairs needs PET scans, but the cohort has none. Name them in a pet column.")
    notes = list(cohort.notes)
    if has_pet.any() and options.pairs is None:
        used = "Scans without one are left out; --no-pairs" if paired else "It is not used; --pairs"
        notes += (
            []
            if has_pet.all()
            else [f"{has_pet.sum()} of {len(rows)} scans have a PET. {used} changes that."]
        )
    unpaired = rows[~has_pet & paired].assign(reason="It has no PET to pair with.")
    rows = rows[has_pet] if paired else rows.assign(pet="", pet_file="")
    if folded and (rows["subject"] != "").all():
        assign_folds(rows, options.folds, options.seed, options.by_site)

    say(f"Classes, the control class first: {', '.join(classes.names)}")
    scans, failed = identify(rows, options.reference or Source.reference, compute)
    task = Task(classes.names, str(modalities.index[0]), bool(paired))
    left_out = listing(cohort.skipped, unlabelled, unpaired)
    return Study(task, classes, scans, listing(failed), left_out, notes)


def prepare_study(study: Study, views: Sequence[View], independent: bool) -> Study:
    """The study with every view cached, its failures set aside, and its rows grouped into people."""
    scans, failed = make_ready(study.scans, [*dict.fromkeys([*views, *identity_views(study.task.modality)])])
    failed = listing(study.failed, failed)
    for name in study.task.classes:
        if not (scans.rows["label"] == name).any():
            cause = "".join(
                f" The first to fail, {row.path}: {row.reason}" for row in failed[:1].itertuples()
            )
            raise AlveusError(f"No usable scan of class {name} is left.{cause}")
    people = find_people(scans, independent)
    for note in (notes := study.notes + people.notes):
        say(note)
    left_out = listing(study.left_out, people.left_out)
    return replace(study, scans=people.scans, failed=failed, left_out=left_out, notes=notes, people=people)


def views_of(methods: Mapping[str, Method], task: Task) -> list[View]:
    return [view for method in methods.values() for view in method.views(task)]
