"""`reproduce`: a paper's experiments on a cohort, under the paper's own split and split by person."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.evaluation.metrics import score
from alveus.methods.experiments import Experiment, Paper
from alveus.methods.registry import check_methods, find_method, find_paper
from alveus.methods.settings import settings_of, with_settings
from alveus.reports.reproduction_page import ReproductionPage, summary_table, write_reproduction_page
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.runtime.files import write_json, write_table
from alveus.runtime.progress import say
from alveus.workflows import run_folder
from alveus.workflows.cross_validation import cross_validate, is_done, keep_only_result
from alveus.workflows.durations import expected_seconds, in_words, prediction_ms
from alveus.workflows.options import ReproduceOptions, split_options
from alveus.workflows.outputs import require_not_a_run
from alveus.workflows.paper_plan import Cell, Planner
from alveus.workflows.paper_record import JOBS, RECORD, Record, begin_record, open_record, with_test_cohort
from alveus.workflows.rows import cohort_name, is_synthetic, listing

TIMING = "timing"  # what --rows calls a paper's prediction times


@dataclass(frozen=True)
class Reproduced:
    table: pd.DataFrame  # a row per experiment: the paper's accuracy, and ours under each split
    report: Path
    failed: pd.DataFrame  # path, reason: scans, and experiments whose training broke down


def reproduce(
    method: str,
    cohort: str | Path,
    out: str | Path,
    *,
    test: str | Path | None = None,
    rows: str | Sequence[str] = (),
    **options: Any,
) -> Reproduced:
    """Run the rows or groups that are named, or else all. The same call resumes, and other rows add to it.

    No model is saved. The options are the fields of ReproduceOptions, ReadOptions and Compute.
    """
    plan, reading, compute = split_options(options, ReproduceOptions, ReadOptions, Compute)
    compute.torch_device()
    paper, out = find_paper(method), Path(out).absolute()
    paper = _with_other_cohort(paper, {"other-cohort": method} if test else {})
    experiments, timed = _chosen(paper, rows)
    require_not_a_run(out)
    second = read_cohort(Path(test), reading) if test else None
    planner = Planner(paper, read_cohort(Path(cohort), reading), second, plan, compute)

    with run_folder.alone_in(out):
        record = open_record(out, planner)
        if test:
            record = with_test_cohort(record, planner, Path(test))
        cells = planner.plan(experiments, out / JOBS)
        if cells and not any(cell.jobs for cell in cells):
            raise AlveusError(
                f"No experiment can run on {cohort}. {cells[0].experiment.name}: {cells[0].reason}"
            )
        begin_record(out, record)
        page = _page(method, Path(cohort), planner, record)
        if timed:
            record["timings"] |= _timings(planner)
        broken = _run(cells, out, record, page)
        _drop_used_parts(paper, cells, record)
        _write(out, record, page)
    failed = listing(planner.main.failed, *(study.failed for study in planner.studies), broken)
    return Reproduced(summary_table(page), out / "report.html", failed.drop_duplicates(ignore_index=True))


def _with_other_cohort(paper: Paper, rows: dict[str, str]) -> Paper:
    """With these rows of these methods, unless the paper has its own test on a second cohort."""
    if any(row.other_cohort for row in paper.experiments):
        return paper
    added = [
        Experiment(name, "cohorts", method, note="Not in the paper.", other_cohort=True)
        for name, method in rows.items()
    ]
    return replace(paper, experiments=(*paper.experiments, *added))


def _chosen(paper: Paper, rows: str | Sequence[str]) -> tuple[list[Experiment], bool]:
    """The experiments that these names or groups pick, and whether they pick the timings."""
    asked = {
        name.strip() for entry in ([rows] if isinstance(rows, str) else rows) for name in entry.split(",")
    }
    names = [row.name for row in paper.experiments] + [TIMING] * bool(paper.timings)
    groups = list(dict.fromkeys(row.group for row in paper.experiments))
    if unknown := sorted(asked - {*names, *groups}):
        raise AlveusError(
            f"--rows names {unknown[0]!r}, which this paper does not have. Its rows are {', '.join(names)}. "
            f"Its groups are {', '.join(groups)}."
        )
    chosen = [row for row in paper.experiments if not asked or asked & {row.name, row.group}]
    return chosen, not asked or TIMING in asked


def _run(cells: list[Cell], out: Path, record: Record, page: ReproductionPage) -> pd.DataFrame:
    """An experiment at a time, so that the report grows as they end. Gives those that broke down."""
    rows = {name: list(group) for name, group in groupby(cells, lambda cell: cell.experiment.name)}
    expected = _announce(rows)
    start, done, broken = time.monotonic(), 0.0, []
    for name, row in rows.items():
        stored = record["cells"].setdefault(name, {})
        for cell in row:
            try:
                if cell.jobs:
                    stored[cell.column] = _scored(cell, run_folder.method_folder(out, name), record)
                elif "metrics" not in stored.get(cell.column, {}):
                    stored[cell.column] = {"reason": cell.reason}
            except AlveusError as error:
                stored[cell.column] = {"reason": str(error)}
                broken.append((name, str(error)))
        _write(out, record, page)
        if expected[name]:
            done += expected[name]
            if (left := (time.monotonic() - start) * (sum(expected.values()) / done - 1)) > 90:
                say(f"{name} is done. At this pace, the rest will take {in_words(left)}.")
    return pd.DataFrame(broken, columns=["path", "reason"])


def _drop_used_parts(paper: Paper, cells: list[Cell], record: Record) -> None:
    """Shared networks go once each row that shares them has its scores, or cannot run on this cohort."""
    settled = {(cell.experiment.name, cell.column) for cell in cells if not cell.jobs}
    for name, row in record["cells"].items():
        settled |= {(name, column) for column, found in row.items() if "metrics" in found}
    for cell in cells:
        if all((name, cell.column) in settled for name in paper.sharing_with(cell.experiment)):
            for folder in {job.sitting.shared.parent for job in cell.jobs if job.sitting.shared}:
                shutil.rmtree(folder, ignore_errors=True)


def _announce(rows: dict[str, list[Cell]]) -> dict[str, float]:
    """Say how long each row will take. Jobs that are done, or the same as others, cost nothing."""
    expected, counted = {}, set()
    for name, row in rows.items():
        jobs = {job.sitting.shared or job.sitting.folder: job for cell in row for job in cell.jobs}
        waiting = [job for folder, job in jobs.items() if folder not in counted and not is_done(job)]
        counted |= {job.sitting.shared or job.sitting.folder for job in waiting}
        expected[name] = sum(expected_seconds(waiting)) if waiting else 0.0
        if waiting:
            say(f"{name}: {len(waiting)} to train, {in_words(expected[name])}")
        for reason in dict.fromkeys(cell.reason for cell in row if cell.reason):
            say(f"{name}: not run. {reason}")
    if total := sum(expected.values()):
        say(f"Training will take {in_words(total)} on this machine. --rows, --epochs and --folds shorten it.")
    return expected


def _scored(cell: Cell, folder: Path, record: Record) -> dict[str, Any]:
    """Run a cell's jobs, and write its scores. The paper's column counts every visit, as papers do."""
    outcomes = list(cross_validate(dict(enumerate(cell.repeats))).values())
    for job in cell.jobs:
        keep_only_result(job)
    parts = [outcome.predictions.assign(repeat=number) for number, outcome in enumerate(outcomes, 1)]
    predictions = pd.concat(parts) if len(parts) > 1 else outcomes[0].predictions
    job, row = cell.jobs[0], cell.experiment
    metrics = score(predictions, job.task.classes, record["options"]["seed"]) | {
        "leaky": cell.leaked is not None
    }
    place = folder / ("by-person" if cell.column == "person" else "paper-split")
    run_folder.write_scores(place, predictions.assign(subject=predictions["person"]), metrics)

    used = settings_of(job.method)
    published = settings_of(with_settings(find_method(row.method, "paper"), row.changes))
    return {
        "metrics": metrics["all_visits"] if cell.column == "paper" else metrics | {"all_visits": None},
        "classes": job.task.classes,
        "leaked": cell.leaked,
        "shape": cell.shape,
        "epochs": [value for name, value in used.items() if name.endswith(".epochs")],
        "departures": {
            name: [value, published[name]] for name, value in used.items() if value != published[name]
        },
        "notes": cell.notes,
    }


def _timings(planner: Planner) -> dict[str, tuple[float, float]]:
    methods = {timing.method: planner.methods[timing.method] for timing in planner.paper.timings}
    check_methods(methods, planner.main.task)
    times = {
        name: prediction_ms(method, planner.main.task, planner.compute) for name, method in methods.items()
    }
    for name, (before, after) in times.items():
        say(f"{name}: one prediction takes {before:.1f} ms, and {after:.1f} ms once fused.")
    return times


def _page(method: str, cohort: Path, planner: Planner, record: Record) -> ReproductionPage:
    studies, options = planner.studies or [planner.main], planner.options
    test = record["test"] or {"name": "", "rows": {}}  # which an earlier call may have given
    facts = {"recipe": options.recipe, "seed": options.seed, "repeats": options.repeats}
    return ReproductionPage(
        method=method,
        paper=_with_other_cohort(planner.paper, test["rows"]),
        cohort=cohort_name(cohort),
        second_cohort=test["name"],
        classes=planner.main.task.classes,
        synthetic=is_synthetic(planner.main.scans.rows),
        cells=record["cells"],
        timings=record["timings"],
        failed=listing(*(study.failed for study in studies)).drop_duplicates(),
        notes=list(dict.fromkeys(note for study in studies for note in study.notes)),
        facts=facts | run_folder.package_versions(),
    )


def _write(out: Path, record: Record, page: ReproductionPage) -> None:
    write_json(out / RECORD, record)
    write_table(out / "results.tsv", summary_table(page))
    write_reproduction_page(out / "report.html", page)
