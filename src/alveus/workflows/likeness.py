"""The fingerprints of a cohort's scans and their near pairs, worked out once for each set of scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from alveus.evaluation.fingerprints import (
    FINGERPRINT_VERSION,
    VOLUME_MM,
    picture_fingerprints,
    volume_fingerprints,
)
from alveus.evaluation.identity import LIMITS, near_pairs
from alveus.runtime.cache import Entry
from alveus.runtime.errors import ScanError
from alveus.runtime.jobs import run_jobs
from alveus.views.maps import Map
from alveus.views.scans import VIEW_VERSION, Scan, Scans, View

ALIGNED = Map(content="head", spacing=VOLUME_MM)  # not warped, which would make strangers alike
BATCH = 256  # scans in a job
PER_SCAN = 0.002  # rough seconds
Fingerprints = dict[str, np.ndarray]  # each (scans, parts, values)


@dataclass(frozen=True, eq=False)
class Likeness:
    fingerprints: Fingerprints
    pairs: pd.DataFrame  # from identity.near_pairs

    @property
    def blank(self) -> np.ndarray:
        return ~np.any([values.any(axis=(1, 2)) for values in self.fingerprints.values()], axis=0)


def identity_views(modality: str) -> tuple[View, ...]:
    """The views that fingerprints are taken from, to be made in the same pass as the methods' own."""
    return () if modality == "image" else (ALIGNED,)


def likeness_of(scans: Scans) -> Likeness:
    """For scans of one modality. Only pictures without IDs need `edges`, which is for rebuilding stacks."""
    rows, store = scans.rows, scans.compute.store
    key = [rows["key"].tolist(), FINGERPRINT_VERSION, VIEW_VERSION, LIMITS]
    with_edges = bool((rows["subject"] == "").any())

    def build() -> Entry:
        fingerprints = _take(scans, with_edges)
        pairs = near_pairs(fingerprints)
        columns = {name: pairs[name].to_numpy() for name in pairs.columns.drop("by")}
        by, names = pd.factorize(pairs["by"])
        facts = {"fingerprints": list(fingerprints), "columns": list(columns), "by": list(names)}
        return Entry(fingerprints | columns | {"by": by.astype(np.int8)}, facts)

    entry = store.fetch("likeness", [key, with_edges], build)
    pairs = pd.DataFrame({name: entry.arrays[name] for name in entry.facts["columns"]})
    pairs["by"] = pd.Categorical.from_codes(entry.arrays["by"], entry.facts["by"])
    return Likeness({name: entry.arrays[name] for name in entry.facts["fingerprints"]}, pairs)


def _take(scans: Scans, with_edges: bool) -> Fingerprints:
    batches = [
        [scans[at] for at in range(len(scans))[start : start + BATCH]]
        for start in range(0, len(scans), BATCH)
    ]
    taken = []
    for result in run_jobs(_of_batch, batches, "Fingerprints", scans.compute, PER_SCAN * len(scans)):
        if isinstance(result, ScanError):
            raise result
        taken.append(result)
    names = [name for name in taken[0] if with_edges or name != "edges"]
    return {name: np.concatenate([batch.pop(name) for batch in taken]) for name in names}


def _of_batch(scans: Sequence[Scan]) -> Fingerprints:
    found = [
        picture_fingerprints(scan.picture) if scan.is_picture else volume_fingerprints(scan.view(ALIGNED))
        for scan in map(Scan.unloaded, scans)
    ]
    return {name: np.stack([one[name] for one in found]) for name in found[0]}
