"""The run folder: what it holds, and the guard that keeps one run from mixing with another."""

import platform
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from alveus.evaluation.decisions import probability_columns
from alveus.runtime.errors import AlveusError, DamagedError
from alveus.runtime.files import PARTIAL, read_json, write_json, write_table
from alveus.workflows.outputs import CARD, RECORD
from alveus.workflows.saved_model import Model, load_model, read_versioned

FORMAT = 1
PACKAGES = ("alveus", "torch", "numpy", "scikit-learn", "timm", "nibabel")
HEADLINE = ("auc", "balanced_accuracy", "accuracy", "sensitivity", "specificity")


@dataclass(frozen=True)
class Scored:
    """What `train` and `evaluate` return."""

    folder: Path
    methods: tuple[str, ...]
    failed: pd.DataFrame  # path, reason

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return {name: read_json(method_folder(self.folder, name) / "metrics.json") for name in self.methods}

    @property
    def scores(self) -> pd.DataFrame:
        """A row per method: the headline metrics, and the 95% interval of the AUC."""
        rows = {
            name: {metric: found[metric]["value"] for metric in HEADLINE}
            | {"auc_low": found["auc"]["low"], "auc_high": found["auc"]["high"], "people": found["people"]}
            for name, found in self.metrics.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")

    def predictions(self, method: str | None = None) -> pd.DataFrame:
        path = method_folder(self.folder, method or self.methods[0]) / "predictions.tsv"
        text = dict.fromkeys(["path", "subject", "label", "predicted"], str)
        return pd.read_csv(path, sep="\t", dtype=text, keep_default_na=False)


def method_folder(run: Path, name: str) -> Path:
    return run / re.sub(r"[^\w.+-]|^\.", "_", name)


def write_scores(folder: Path, predictions: pd.DataFrame, metrics: dict[str, Any]) -> None:
    columns = [
        name for name in ("path", "subject", "repeat", "fold", "label", "predicted") if name in predictions
    ]
    write_table(folder / "predictions.tsv", predictions[columns + probability_columns(metrics["classes"])])
    write_json(folder / "metrics.json", metrics)


def package_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


def earlier_record(run: Path, identity: str, overwrite: bool) -> dict[str, Any] | None:
    """The record of this very run, if it was begun before. Any other is refused, unless overwritten."""
    if not (run / RECORD).exists():
        if (run / "report.html").exists() and not overwrite:
            raise AlveusError(f"{run} holds another command's report. Give another --out, or --overwrite.")
        return None
    record = _replaceable_record(run) if overwrite else read_versioned(run / RECORD, FORMAT)
    if record.get("identity") == identity:
        return record
    if not overwrite:
        state = "a finished" if record.get("finished") else "an unfinished"
        raise AlveusError(
            f"{run} holds {state} run with other scans, labels or settings, or other weights. "
            "Give another --out, or --overwrite to replace it."
        )
    return None


def begin(run: Path, record: dict[str, Any]) -> None:
    """Record a new run, after clearing away an overwritten one's files, and no others."""
    if (run / RECORD).exists():
        old = _replaceable_record(run) or {"format": FORMAT, "methods": record["methods"]}
        write_json(run / RECORD, old | {"finished": False, "identity": None})  # in case of a kill meanwhile
        for name in old["methods"]:
            shutil.rmtree(method_folder(run, name), ignore_errors=True)
        (run / "report.html").unlink(missing_ok=True)
    write_json(run / RECORD, {"format": FORMAT, "finished": False, **record})


def _replaceable_record(run: Path) -> dict[str, Any]:
    """Empty if it is damaged. One of a newer format is still refused."""
    try:
        return read_versioned(run / RECORD, FORMAT)
    except DamagedError:
        return {}


def finish(run: Path, failed: pd.DataFrame) -> None:
    write_json(
        run / RECORD, read_json(run / RECORD) | {"finished": True, "failed": failed.to_dict("records")}
    )
    shutil.rmtree(work_folder(run), ignore_errors=True)
    for partial in run.rglob(f"{PARTIAL}*"):  # left by a kill
        partial.unlink()


def work_folder(run: Path) -> Path:
    return run / ".unfinished"


@contextmanager
def alone_in(run: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    run.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(run / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise AlveusError(
            f"Another alveus is working in {run}. Wait for it, or give another --out."
        ) from error
    with lock:
        yield


def open_models(run: Path, names: Sequence[str] = (), every: bool = False) -> list[Model]:
    """The named models of a run, or else its first (or `every` one). A model folder serves as a run."""
    for folder in (run, run / "model"):
        if (folder / CARD).exists():
            return [load_model(folder, name) for name in names] or [load_model(folder)]
    if not (run / RECORD).exists():
        raise AlveusError(f"{run} is neither a run nor a model folder. Give the --out of `alveus train`.")
    record = read_versioned(run / RECORD, FORMAT)
    if not record["finished"]:
        raise AlveusError(f"{run} is not finished. Repeat its `alveus train` command to resume it.")
    trained = list(record["methods"])
    for name in names:
        if name not in trained:
            raise AlveusError(f"{run} has no method {name}. It has {', '.join(trained)}.")
    chosen = names or (trained if every else trained[:1])
    return [load_model(method_folder(run, name) / "model", name if names else None) for name in chosen]
