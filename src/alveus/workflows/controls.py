"""What a model keeps of its controls, to explain new scans by: their average, and their norms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save

from alveus.evaluation.decisions import first_visits
from alveus.evaluation.norms import Norms, fit_norms
from alveus.explain.case import average_control
from alveus.runtime.files import to_json, whole, write_text
from alveus.views.scans import Scan, Scans, View
from alveus.workflows.saved_model import Model

ARRAYS, NORMS = "controls.safetensors", "norms.json"
FEWEST_AVERAGED = 10  # people; an average of fewer is too much like each of them to be saved and shared


class Baseline(IntEnum):
    """What scans are compared with."""

    CONTROLS = 0
    EVERYBODY = 1
    BLANK = 2

    @property
    def caution(self) -> str:
        """For the reader of a map."""
        if self is Baseline.CONTROLS:
            return ""
        few, used = (
            ("people", "a blank image")
            if self is Baseline.BLANK
            else ("controls", "the average of all its people")
        )
        return (
            f"The run had under {FEWEST_AVERAGED} {few}, too few to keep their average without showing them, "
            f"so {used} stands in for the average control."
        )


@dataclass(frozen=True)
class Controls:
    average: list[np.ndarray]  # in each view
    norms: Norms
    usual_peaks: np.ndarray  # of the patients' mean evidence, in the scan and in its PET; 0 if unknown
    baseline: Baseline  # what `average` is of

    @classmethod
    def of(cls, model: Model, scans: Scans) -> "Controls":
        """From each control's earliest visit."""
        first = first_visits(scans.rows)
        first = first[first["label"] == model.task.classes[0]]
        if first.empty:  # everybody became a control later
            first = first_visits(scans.rows[scans.rows["label"] == model.task.classes[0]])
        people = Scans(first, scans.compute)
        measures = pd.DataFrame([measures_of(scan) for scan in people], first.index, dtype=float)
        average, baseline = _safe_average(scans, first, model.views)
        return cls(average, fit_norms(measures, first["age"], first["sex"]), np.zeros(2), baseline)

    def save(self, folder: Path) -> None:
        arrays = {f"average.{number}": array for number, array in enumerate(self.average)}
        arrays |= {"usual_peaks": self.usual_peaks, "baseline": np.array([self.baseline])}
        with whole(folder / ARRAYS) as partial:
            partial.write_bytes(save(arrays))
        write_text(folder / NORMS, to_json(self.norms))

    @classmethod
    def load(cls, folder: Path) -> "Controls":
        arrays = load_file(folder / ARRAYS)
        peaks, (baseline,) = arrays.pop("usual_peaks"), arrays.pop("baseline", [Baseline.CONTROLS])
        average = [arrays[f"average.{number}"] for number in range(len(arrays))]
        norms = TypeAdapter(Norms).validate_json((folder / NORMS).read_bytes())
        return cls(average, norms, peaks, Baseline(int(baseline)))


def _safe_average(
    scans: Scans, controls: pd.DataFrame, views: Sequence[View]
) -> tuple[list[np.ndarray], Baseline]:
    """Of the controls' visits if there are enough, or else of everybody's first, or else of nobody."""
    for people, baseline in ((controls, Baseline.CONTROLS), (first_visits(scans.rows), Baseline.EVERYBODY)):
        if len(people) >= FEWEST_AVERAGED:
            return average_control(scans.where(scans.rows["visit"].isin(people["visit"])), views), baseline
    shaped = zip(views, scans.read(views, 0), strict=True)
    return [
        np.full(like.shape, 0 if view.alignment else np.nan, np.float32) for view, like in shaped
    ], Baseline.BLANK


def measures_of(scan: Scan) -> dict[str, float]:
    """The scan's regional measures and its PET's, with those of both sides together."""
    if scan.is_picture:
        return {}
    found = (scan.pet.facts()["measures"] if scan.pet else {}) | scan.facts()["measures"]
    return with_both_sides({name: np.nan if value is None else value for name, value in found.items()})


def with_both_sides(measures: Mapping[str, float]) -> dict[str, float]:
    """Volumes add up, and other measures are averaged."""
    both = {
        name.replace("_left", ""): (value + measures[right]) / (1 if name.endswith("_ml") else 2)
        for name, value in measures.items()
        if "_left" in name and (right := name.replace("_left", "_right")) in measures
    }
    return both | dict(measures)
