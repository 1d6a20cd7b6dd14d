"""A saved model applied to new scans, each prepared just as its training scans were."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from alveus.cohort.options import ReadOptions
from alveus.evaluation.decisions import decide
from alveus.imaging.read import read_frames
from alveus.methods.classifier import probabilities
from alveus.methods.linear import AgeSex
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError
from alveus.views.loading import identify, make_ready
from alveus.views.scans import Scans, View, grid_name
from alveus.workflows.rows import with_defaults
from alveus.workflows.saved_model import Model

UNFAMILIAR = "This scan is unlike those that the model was trained on, so no answer for it can be trusted."


@dataclass(frozen=True)
class Admitted:
    scans: Scans
    failed: pd.DataFrame  # rows, each with its `message`


def reading_for(model: Model, paths: Sequence[Path], reading: ReadOptions) -> ReadOptions:
    """From a folder that holds several kinds of scan, take the model's kind."""
    if reading.modality is None and model.task.modality in ("FDG", "GM") and all(map(Path.is_dir, paths)):
        return replace(reading, modality=model.task.modality)
    return reading


def admit(table: pd.DataFrame, model: Model, compute: Compute, more_views: tuple[View, ...] = ()) -> Admitted:
    """Prepare the rows that this model can take. The others fail, each with its cause."""
    rows = table.assign(modality=table["modality"].replace("", _volume_modality(model)))
    rows = with_defaults(rows.assign(space=_spaces(rows, model)), _volume_modality(model))
    if not model.needs_pet:
        rows = rows.assign(pet="", pet_file="")
    rows["message"] = [_objection(row, model) for row in rows.to_dict("records")]
    scans, unread = identify(rows[rows["message"] == ""], model.card.reference, compute)
    scans, unprepared = make_ready(scans, [*model.views, *model.coarse_views, *more_views])
    return Admitted(scans, pd.concat([rows[rows["message"] != ""], unread, unprepared]).sort_index())


def decisions(model: Model, scans: Scans) -> pd.DataFrame:
    """The rows with the model's decision for their visits."""
    classes = model.task.classes
    found = (
        probabilities(model.classifiers, model.views, scans) if len(scans) else np.empty((0, len(classes)))
    )
    return decide(scans.rows, found, classes)


def doubts(model: Model, scans: Scans) -> pd.Series:
    """For each row, why the model's answer would mean nothing, or "" if there is no such reason."""
    reasons = pd.Series("", scans.rows.index)
    if len(scans):
        least = model.method.minimum_quality
        reasons[~model.familiarity.knows(scans, model.coarse_views)] = UNFAMILIAR
        reasons[scans.rows["quality"] < least] = f"Its quality is under {least:g}, the least for this model."
    return reasons


def _volume_modality(model: Model) -> str:
    return "T1" if model.task.modality == "image" else model.task.modality


def _objection(row: dict, model: Model) -> str:
    def called(modality: str) -> str:
        return {"image": "a 2D image", "GM": "a gray-matter map", "FDG": "an FDG-PET"}.get(modality, "a T1")

    if row["modality"] != model.task.modality:
        return f"This is {called(row['modality'])}, but the model takes {called(model.task.modality)}."
    if model.needs_pet and not row["pet_file"]:
        return "The model takes a scan together with its PET. Name the PET in a pet column, or with --pet."
    if isinstance(model.method, AgeSex) and np.isnan(row["age"]) and not row["sex"]:
        return "This model takes age and sex. Give them in the table, or with --age and --sex."
    return ""


def _spaces(rows: pd.DataFrame, model: Model) -> pd.Series:
    """A PET of unstated space is in MNI space if it lies on the very grid of training scans that were."""

    def space(file: str) -> str:
        try:
            frame = read_frames(Path(file), "FDG")[0]
        except ScanError:
            return ""  # its preparation will give the cause
        return "MNI" if grid_name(frame.data.shape, frame.affine) in model.card.mni_grids else ""

    unsure = (rows["space"] == "") & (rows["modality"] == "FDG") & bool(model.card.mni_grids)
    return rows["space"].mask(unsure, rows["file"][unsure].map(space))
