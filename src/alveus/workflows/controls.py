"""What a model keeps of its controls, to explain new scans by: their average, and their norms."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save

from alveus.evaluation.decisions import first_visits
from alveus.evaluation.norms import Norms, fit_norms
from alveus.explain.case import average_control
from alveus.runtime.files import to_json, whole, write_text
from alveus.views.scans import Scan, Scans
from alveus.workflows.saved_model import Model

ARRAYS, NORMS = "controls.safetensors", "norms.json"


@dataclass(frozen=True)
class Controls:
    average: list[np.ndarray]  # in each view
    norms: Norms
    usual_peaks: np.ndarray  # of the patients' mean evidence, in the scan and in its PET; 0 if unknown

    @classmethod
    def of(cls, model: Model, scans: Scans) -> "Controls":
        """From each control's earliest visit."""
        first = first_visits(scans.rows)
        first = first[first["label"] == model.task.classes[0]]
        if first.empty:  # everybody became a control later
            first = first_visits(scans.rows[scans.rows["label"] == model.task.classes[0]])
        people = Scans(first, scans.compute)
        measures = pd.DataFrame([measures_of(scan) for scan in people], first.index, dtype=float)
        average = average_control(scans.where(scans.rows["visit"].isin(first["visit"])), model.views)
        return cls(average, fit_norms(measures, first["age"], first["sex"]), np.zeros(2))

    def save(self, folder: Path) -> None:
        arrays = {f"average.{number}": array for number, array in enumerate(self.average)}
        with whole(folder / ARRAYS) as partial:
            partial.write_bytes(save(arrays | {"usual_peaks": self.usual_peaks}))
        write_text(folder / NORMS, to_json(self.norms))

    @classmethod
    def load(cls, folder: Path) -> "Controls":
        arrays = load_file(folder / ARRAYS)
        peaks = arrays.pop("usual_peaks")
        average = [arrays[f"average.{number}"] for number in range(len(arrays))]
        return cls(average, TypeAdapter(Norms).validate_json((folder / NORMS).read_bytes()), peaks)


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
