"""Folds times methods as jobs, each of which is resumed, or skipped if it is done."""

import shutil
import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from threadpoolctl import threadpool_limits

from alveus.evaluation.calibration import fit_temperature
from alveus.evaluation.decisions import decide
from alveus.evaluation.folds import hold_out, require_apart, row_weights
from alveus.methods.classifier import Classifier, fitted_logits, held_out_logits, pooled
from alveus.methods.identity import method_identity
from alveus.methods.method import Fit, Method, Task
from alveus.runtime.cache import Cache, Entry, digest
from alveus.runtime.errors import AlveusError, ScanError
from alveus.runtime.jobs import run_jobs
from alveus.training.loop import History, Paused, Sitting
from alveus.views.scans import Scans

K = TypeVar("K", bound=Hashable)
VALIDATION_SHARE = 0.25  # of each fold's training people
_ONE_AT_A_TIME = threading.Lock()  # a Dask worker's threads would share torch's random numbers


@dataclass(frozen=True)
class Split:
    fold: int
    train: Scans
    validation: Scans
    test: Scans


@dataclass(frozen=True)
class Job:
    method: Method
    task: Task
    split: Split
    sitting: Sitting
    keep: bool  # whether the fitted weights are saved

    @property
    def weights(self) -> Path:
        return self.sitting.folder / "classifier.safetensors"


@dataclass(frozen=True)
class Outcome:
    """One method's cross-validation."""

    predictions: pd.DataFrame  # the test rows of every fold, with their decisions
    histories: list[History]
    seconds: float  # summed over the folds


def split_by_person(
    scans: Scans, folds: np.ndarray, seed: int, share: float = VALIDATION_SHARE
) -> list[Split]:
    splits = []
    for fold in np.unique(folds).tolist():
        rest, test = scans.where(folds != fold), scans.where(folds == fold)
        held = hold_out(rest.rows, share, seed + fold)
        splits.append(Split(fold, rest.where(~held), rest.where(held), test))
        require_apart(splits[-1].train.rows, splits[-1].validation.rows, test.rows)
    return splits


def plan_jobs(
    name: str, method: Method, task: Task, splits: Sequence[Split], seed: int, work: Path, keep: bool = False
) -> list[Job]:
    """A job's folder is named for all that decides its result, so old work is never taken for new."""
    jobs, identity = [], method_identity(method)
    for split in splits:
        parts = [
            part.where(~(part.rows["quality"] < method.minimum_quality))
            for part in (split.train, split.validation, split.test)
        ]
        if any(part.rows["label"].nunique() < len(task.classes) for part in parts[:2]):
            raise AlveusError(
                f"{name} takes scans of quality {method.minimum_quality:g} or more, and too few are left "
                "of some class. Lower it with --set minimum_quality=0."
            )
        columns = ["key", "pet_key", "subject", "visit", "label", "age", "sex"]
        used = [part.rows[columns].to_numpy(object).tolist() for part in parts]
        folder = work / digest([name, identity, task, seed, split.fold, used, keep])
        sitting = Sitting(f"{name}, fold {split.fold}", (seed, split.fold), folder, split.train.compute)
        jobs += [Job(method, task, Split(split.fold, *parts), sitting, keep)] if len(parts[2]) else []
    return jobs


def cross_validate(
    plans: Mapping[K, Sequence[Job]], early: Callable[[dict[K, Outcome]], object] = lambda _: None
) -> dict[K, Outcome]:
    """Run the jobs of every plan side by side, and gather each plan's outcome.

    Quick methods are fitted in this process, and `early` is given their outcomes while others still train.
    """
    quick = {key: plan for key, plan in plans.items() if plan[0].method.quick}
    long = [job for key, plan in plans.items() if key not in quick for job in plan]
    compute, waiting = next(iter(plans.values()))[0].sitting.compute, [j for j in long if not is_done(j)]
    outcomes: dict[K, Outcome] = {}

    def fit_quick() -> None:
        jobs = [job for plan in quick.values() for job in plan if not is_done(job)]
        with threadpool_limits(1 if long else None):  # as beside training, whenever this runs
            run_jobs(run_job, jobs, "Fitting", compute, seconds=0)
            outcomes.update({key: _gather(plan) for key, plan in quick.items()})
            early(outcomes)

    pool = 0
    if waiting and not compute.cluster and compute.torch_device().type == "cuda":
        gpus = torch.cuda.device_count() if compute.torch_device().index is None else 1
        if gpus > compute.ddp == 1:
            waiting = [_on_gpu(job, index % gpus) for index, job in enumerate(waiting)]
        compute = replace(compute, jobs=compute.jobs or gpus)
    elif waiting and not compute.cluster and compute.ddp == 1:
        # Counting the finished jobs too, so that the rest keep their threads, and so their last digits.
        pool = min(compute.processes, len(long))
        waiting = [_until(waiting[index], share) for index, share in turns(len(waiting), pool)]
    seconds = 0 if compute.ddp > 1 else np.inf  # each job then starts processes of its own
    work = _take_turn if pool else run_job
    results = run_jobs(work, waiting, "Training", compute, seconds, pool=pool, meanwhile=fit_quick)
    for job, result in zip(waiting, results, strict=True):
        if isinstance(result, ScanError):
            raise AlveusError(f"{job.sitting.name} stopped: {result} The same command resumes.")
    return {key: outcomes.get(key) or _gather(plan) for key, plan in plans.items()}


def turns(jobs: int, workers: int) -> list[tuple[int, float]]:
    """In their order of starting: a job, and the share of it that is done by the end of that turn.

    So that all workers end together, the last jobs are laid end to end and cut into a length for each. A job
    that is cut begins as one worker's first and ends as another's last (McNaughton, 1959).
    """
    last = workers + jobs % workers if jobs > workers else 0
    length, planned = Fraction(last, workers), [(Fraction(-1), job, 1.0) for job in range(jobs - last)]
    for place, job in enumerate(range(jobs - last, jobs)):
        start = place % length
        if (over := start + 1 - length) > 0:
            planned.append((Fraction(0), job, float(over)))
        planned.append((start, job, 1.0))
    return [(job, share) for _, job, share in sorted(planned)]


def _until(job: Job, share: float) -> Job:
    return replace(job, sitting=replace(job.sitting, until=share))


def _take_turn(job: Job) -> Entry:
    """A second turn waits for the first. That leaves its seconds for the job's result to count."""
    with FileLock(job.sitting.folder / ".lock"):
        start = time.monotonic()
        try:
            return run_job(job)
        except Paused:
            return _paused(job, time.monotonic() - start)


def _paused(job: Job, seconds: float = 0.0) -> Entry:
    return Cache(job.sitting.folder).fetch("paused", None, lambda: Entry({}, {"seconds": seconds}))


def run_job(job: Job) -> Entry:
    """The test rows' probabilities, the history and the seconds that it took."""
    with _ONE_AT_A_TIME:
        result = Cache(job.sitting.folder).fetch("result", None, lambda: _fit_and_test(job))
    for checkpoint in job.sitting.folder.rglob("*.pt"):
        checkpoint.unlink(missing_ok=True)
    return result


def _fit_and_test(job: Job) -> Entry:
    start, split = time.monotonic(), job.split
    job.sitting.reseed()
    fit = job.method.fit(job.task, split.train, split.validation, job.sitting)
    classifier = Classifier(fit.network.eval(), _temperature(job, fit))
    if job.keep:
        classifier.save(job.weights)
    logits = pooled(fitted_logits(job.method, job.task, fit, split.test), split.test.rows)
    tested = (torch.tensor(logits).double() / classifier.temperature).softmax(dim=1).numpy()
    if not np.isfinite(tested).all():
        raise AlveusError(f"{job.sitting.name} gave values that are not finite. Try a lower learning_rate.")
    seconds = time.monotonic() - start + _paused(job).facts["seconds"]
    return Entry({"probabilities": tested}, {"history": fit.history, "seconds": seconds})


def _temperature(job: Job, fit: Fit) -> float:
    logits = held_out_logits(job.method, job.task, fit, job.split.validation)
    scans = job.split.train.joined(job.split.validation).where(np.arange(-len(logits), 0))
    rows = scans.rows
    labels = job.task.labels(scans)
    return fit_temperature(pooled(logits, rows), labels, row_weights(rows), rows["subject"].nunique())


def is_done(job: Job) -> bool:
    return Cache(job.sitting.folder).path("result", None).exists()


def keep_only_result(job: Job) -> None:
    """Delete what a finished job's parts have kept, such as their networks."""
    for folder in job.sitting.folder.iterdir():
        if folder.is_dir() and folder.name != "result":
            shutil.rmtree(folder)


def _on_gpu(job: Job, index: int) -> Job:
    compute, split = replace(job.sitting.compute, device=f"cuda:{index}"), job.split
    parts = [replace(part, compute=compute) for part in (split.train, split.validation, split.test)]
    return replace(job, split=Split(split.fold, *parts), sitting=replace(job.sitting, compute=compute))


def _gather(jobs: Sequence[Job]) -> Outcome:
    results = [run_job(job) for job in jobs]
    parts = [
        decide(
            job.split.test.rows.assign(fold=job.split.fold), result.arrays["probabilities"], job.task.classes
        )
        for job, result in zip(jobs, results, strict=True)
    ]
    histories = [result.facts["history"] for result in results if result.facts["history"]]
    return Outcome(pd.concat(parts).sort_index(), histories, sum(r.facts["seconds"] for r in results))
