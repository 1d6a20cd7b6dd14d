"""`train`: a cohort in; cross-validated models, their scores and a report out."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.evaluation.comparison import shuffle_labels, shuffled_control
from alveus.evaluation.confounds import confound_scores
from alveus.evaluation.folds import assign_folds
from alveus.evaluation.metrics import score
from alveus.methods.familiarity import coarse_views
from alveus.methods.identity import method_identity
from alveus.methods.method import Method
from alveus.methods.registry import check_methods, choose_methods
from alveus.reports.run_page import MethodResult, RunPage, write_run_page
from alveus.runtime.cache import digest
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.runtime.files import write_table
from alveus.runtime.progress import say
from alveus.views.scans import VIEW_VERSION, Scans
from alveus.workflows import run_folder
from alveus.workflows.cross_validation import Job, Outcome, cross_validate, plan_jobs, split_by_person
from alveus.workflows.options import TrainOptions, split_options
from alveus.workflows.rows import cohort_name, is_synthetic, listing
from alveus.workflows.run_explanation import explain_run
from alveus.workflows.run_folder import Scored, method_folder
from alveus.workflows.saved_model import Card, Model, save_model
from alveus.workflows.seen_people import save_people
from alveus.workflows.study import Study, open_study, prepare_study, views_of

DEFAULT_METHOD = "linear"
Round = tuple[str, str, int]  # a method's name, "repeat" or "shuffle", and which one


def train(cohort: str | Path, out: str | Path, *, method: str | Sequence[str] = (), **options: Any) -> Scored:
    """Cross-validate by person, save the models and write the report. The same call resumes.

    The options are the fields of TrainOptions, ReadOptions and Compute.
    """
    plan, reading, compute = split_options(options, TrainOptions, ReadOptions, Compute)
    compute.torch_device()
    run, asked = (
        Path(out).absolute(),
        [method] if isinstance(method, str) else list(method) or [DEFAULT_METHOD],
    )
    study = open_study(read_cohort(Path(cohort), reading), plan, compute)
    methods = choose_methods(asked, _baselines(study), plan.recipe, plan.changes(), plan.epochs)
    study = replace(study, notes=study.notes + check_methods(methods, study.task))
    record = _record(study, methods, plan)

    with run_folder.alone_in(run):
        earlier = run_folder.earlier_record(run, record["identity"], plan.overwrite)
        if earlier and earlier["finished"] and not plan.overwrite:
            say(f"{run} already holds this run, finished.")
            return Scored(run, tuple(methods), pd.DataFrame(earlier["failed"], columns=["path", "reason"]))
        views = [*views_of(methods, study.task), *coarse_views(study.task, study.task.paired)]
        study = prepare_study(study, views, plan.independent)
        folds = assign_folds(study.scans.rows, plan.folds, plan.seed, plan.by_site)
        jobs = _plan(study, methods, asked, plan, run_folder.work_folder(run))
        if not earlier or earlier["finished"]:
            run_folder.begin(run, record)
        rows = study.scans.rows.assign(fold=folds)
        write_table(run / "folds.tsv", rows[["path", "subject", "fold"]])
        assert study.people
        save_people(run, study.people)

        concluded: dict[str, MethodResult] = {}

        def conclude(outcomes: dict[Round, Outcome]) -> None:
            for name in (name for name, _, _ in outcomes if name not in concluded):
                folder = method_folder(run, name)
                concluded[name] = _conclude(name, methods[name], study, jobs, outcomes, plan.seed, folder)

        conclude(cross_validate(jobs, early=conclude))
        results = [concluded[name] for name in methods]
        write_run_page(run / "report.html", _page(Path(cohort), study, rows, results, plan))
        run_folder.finish(run, study.failed)
    return Scored(run, tuple(methods), study.failed)


def _baselines(study: Study) -> list[str]:
    rows = study.scans.rows
    known = rows["age"].notna() | (rows["sex"] != "")
    return ["linear", "age-sex"] if known.mean() > 0.5 else ["linear"]


def _record(study: Study, methods: dict[str, Method], plan: TrainOptions) -> dict[str, Any]:
    """What run.json holds. Its identity covers all that decides the results."""
    rows = study.scans.rows
    settings = {name: value for name, value in asdict(plan).items() if name not in ("overwrite", "set")}
    decisive = {"task": study.task, "methods": methods, "options": settings}
    columns = ["path", "key", "pet_key", "subject", "visit", "slice", "label", "age", "sex", "site", "fold"]
    inputs = [rows[columns].to_numpy(object).tolist(), [method_identity(each) for each in methods.values()]]
    return {
        "identity": digest([decisive, inputs, version("alveus"), VIEW_VERSION]),
        **decisive,
        "seed": plan.seed,
        "versions": run_folder.package_versions(),
        "inputs": dict(zip(rows["path"], rows["key"] + rows["pet_key"], strict=True)),
    }


def _plan(
    study: Study, methods: dict[str, Method], asked: list[str], plan: TrainOptions, work: Path
) -> dict[Round, list[Job]]:
    """Every method gets the same folds. The models that are kept are those of the first repeat."""
    if plan.repeats > 1 and (plan.by_site or (study.scans.rows["fold"] != "").any()):
        raise AlveusError("--repeats draws new folds each time, but these folds are fixed. Leave it out.")
    rounds = [("repeat", number, study.scans) for number in range(plan.repeats)]
    for number in range(plan.shuffles):
        shuffled = shuffle_labels(study.scans.rows, plan.seed + number)
        rounds.append(("shuffle", number, Scans(shuffled, study.scans.compute)))
    jobs = {}
    for kind, number, scans in rounds:
        seed = plan.seed + 1000 * number
        splits = split_by_person(scans, assign_folds(scans.rows, plan.folds, seed, plan.by_site), seed)
        for name in methods if kind == "repeat" else asked:
            keep = (kind, number) == ("repeat", 0)
            jobs[name, kind, number] = plan_jobs(name, methods[name], study.task, splits, seed, work, keep)
    return jobs


def _conclude(
    name: str,
    method: Method,
    study: Study,
    jobs: dict[Round, list[Job]],
    outcomes: dict[Round, Outcome],
    seed: int,
    folder: Path,
) -> MethodResult:
    """Score one method, and write its folder."""
    classes, rows = study.task.classes, study.scans.rows
    repeats = [outcome for key, outcome in outcomes.items() if key[:2] == (name, "repeat")]
    shuffles = [outcome for key, outcome in outcomes.items() if key[:2] == (name, "shuffle")]
    predictions = repeats[0].predictions
    if len(repeats) > 1:
        predictions = pd.concat([each.predictions.assign(repeat=n) for n, each in enumerate(repeats, 1)])
    metrics = score(predictions, classes, seed)
    run_folder.write_scores(folder, predictions, metrics)

    card = Card(
        method=name,
        settings=asdict(method),
        task=study.task,
        classes=study.classes,
        shapes=[array.shape for array in study.scans.read(method.views(study.task), 0)],
        reference=rows["reference"].iloc[0],
        mni_grids=sorted(set(rows["grid"][rows["space"] == "MNI"])),
        rows_per_visit=float(np.median(rows.groupby("visit").size())),
        synthetic=is_synthetic(rows),
        score=metrics,
    )
    model = Model(folder / "model", card, method)
    tested = Scans(repeats[0].predictions, study.scans.compute)
    explanation = explain_run(model, jobs[name, "repeat", 0], tested)
    save_model(model, [job.weights for job in jobs[name, "repeat", 0]], study.scans)

    chance = [score(each.predictions, classes, seed)["auc"]["value"] for each in shuffles]
    dropped = len(rows) - len(repeats[0].predictions)
    return MethodResult(
        name,
        predictions,
        metrics,
        histories=repeats[0].histories,
        seconds=repeats[0].seconds,
        notes=[f"Scans of quality under {method.minimum_quality:g} left out: {dropped}."] if dropped else [],
        shuffled=shuffled_control(metrics["auc"]["value"], chance) if chance else None,
        explanation=explanation,
    )


def _page(
    cohort: Path, study: Study, rows: pd.DataFrame, results: list[MethodResult], plan: TrainOptions
) -> RunPage:
    facts = {"recipe": plan.recipe, "seed": plan.seed, **plan.changes(), **run_folder.package_versions()}
    return RunPage(
        cohort=cohort_name(cohort),
        classes=study.task.classes,
        rows=rows,
        methods=results,
        synthetic=is_synthetic(rows),
        left_out=listing(study.failed, study.left_out),
        warned=listing(rows[rows["message"] != ""]),
        merged=study.people.pairs if study.people else pd.DataFrame(),
        notes=study.notes,
        confounds=confound_scores(rows, study.task.classes, plan.seed),
        facts={name: str(value) for name, value in facts.items()},
    )
