"""`evaluate`: a trained run scored on another labelled cohort."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from alveus.cohort.classes import choose_classes
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.evaluation.metrics import score
from alveus.methods.linear import AgeSex
from alveus.reports.run_page import MethodResult, RunPage, write_run_page
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.runtime.files import write_table
from alveus.runtime.progress import say
from alveus.workflows.applying import admit, decisions, doubts, reading_for
from alveus.workflows.likeness import identity_views
from alveus.workflows.options import split_options
from alveus.workflows.outputs import require_not_a_run
from alveus.workflows.people import find_people
from alveus.workflows.rows import cohort_name, is_synthetic, labelled_rows, listing
from alveus.workflows.run_folder import Scored, method_folder, open_models, package_versions, write_scores
from alveus.workflows.seen_people import find_seen


def evaluate(
    run: str | Path,
    cohort: str | Path,
    out: str | Path,
    *,
    method: str | Sequence[str] = (),
    classes: str | Sequence[str] | None = None,
    **options: Any,
) -> Scored:
    """Score every method of the run. `classes` says which of this cohort's labels make the run's classes.

    The options are the fields of ReadOptions and Compute.
    """
    reading, compute = split_options(options, ReadOptions, Compute)
    compute.torch_device()
    require_not_a_run(out := Path(out).absolute())
    models = open_models(Path(run).absolute(), [method] if isinstance(method, str) else method, every=True)
    main = max(models, key=lambda model: (model.needs_pet, not isinstance(model.method, AgeSex)))
    found = read_cohort(Path(cohort), reading_for(main, [Path(cohort)], reading))
    grouping = choose_classes(found.table["label"], classes) if classes else main.card.classes
    rows, unlabelled = labelled_rows(found.table, grouping)
    names = main.task.classes
    if rows.empty or not set(rows["label"]) <= set(names):
        raise AlveusError(
            f"The run's classes are {', '.join(names)}, but the labels in {cohort} do not match them. "
            f"Say which is which with --classes {','.join(f'{name}=LABEL' for name in names)}."
        )

    views = (*(view for model in models for view in model.views), *identity_views(main.task.modality))
    admitted = admit(rows, main, compute, views)
    if not len(admitted.scans):
        raise AlveusError(f"No scan in {cohort} can be used. The first: {admitted.failed['message'].iloc[0]}")
    people = find_people(admitted.scans, independent=True)
    reasons, overlap = find_seen(Path(run), people)
    seen = people.scans.rows.assign(reason=reasons)[reasons != ""]
    scans, notes = people.scans.where(reasons == ""), found.notes + people.notes + overlap
    if not len(scans):
        raise AlveusError(
            f"{run} was trained on everyone in {cohort}, so a score on them would mean nothing. Its own "
            f"report has their out-of-fold score. The first, {seen['path'].iloc[0]}: {seen['reason'].iloc[0]}"
        )
    for note in notes:
        say(note)

    results = []
    for model in models:
        usable = ~(scans.rows["quality"] < model.method.minimum_quality)
        if isinstance(model.method, AgeSex):
            usable = scans.rows["age"].notna() | (scans.rows["sex"] != "")
        if usable.any():
            predictions = decisions(model, scans.where(usable)).drop(columns="fold")
            metrics = score(predictions, names)
            write_scores(method_folder(out, model.card.method), predictions, metrics)
            results.append(MethodResult(model.card.method, predictions, metrics))
    if not results:
        raise AlveusError(f"{cohort} has no scan that {main.card.method} can take. Try another --method.")

    cautions = pd.concat([scans.rows, scans.rows.assign(message=doubts(main, scans))])
    page = RunPage(
        cohort=cohort_name(Path(cohort)),
        classes=names,
        rows=scans.rows,
        methods=results,
        evaluated_run=Path(run).resolve().name,
        synthetic=main.card.synthetic or is_synthetic(scans.rows),
        left_out=listing(seen, admitted.failed, found.skipped, unlabelled),
        warned=listing(cautions[cautions["message"] != ""]),
        merged=people.pairs,
        notes=notes,
        facts=package_versions(),
    )
    write_table(out / "left_out.tsv", page.left_out)
    write_run_page(out / "report.html", page)
    return Scored(out, tuple(result.name for result in results), listing(admitted.failed))
