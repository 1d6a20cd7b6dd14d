"""Cohort rows with lazy access to their views. Nothing stays in memory: each read maps a cached file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.prepared import Prepared
from alveus.imaging.read import read_picture
from alveus.imaging.volume import Volume
from alveus.runtime.cache import Entry
from alveus.runtime.compute import Compute

VIEW_VERSION = 1  # raise it whenever a view with the same settings would give other values


@dataclass(frozen=True, kw_only=True)
class View(ABC):
    """A fixed way to turn a scan into an array. Its fields are its key in the cache; nothing is learned."""

    pet: bool = False  # look at the row's paired PET, not at the scan in its path column

    @abstractmethod
    def make(self, scan: "Scan") -> Volume:
        """Float32 with an affine into MNI space; for a 2D image, (rows, columns, 1) with any affine."""

    @property
    def alignment(self) -> str:
        """How its voxels came to MNI space: "warped" or "affine"; "" if it is no image of the head."""
        return "warped" if getattr(self, "content", "map") in ("map", "warped") else "affine"

    def worth_caching(self, scan: "Scan") -> bool:
        return not scan.is_picture  # which is decoded as fast as an entry is read


@dataclass(frozen=True)
class Scan:
    """One row of a cohort."""

    source: Source
    key: str  # stands for the content and the preparation
    compute: Compute
    pet: "Scan | None" = None
    age: float = np.nan
    sex: str = ""

    @property
    def is_picture(self) -> bool:
        return self.source.modality == "image"

    @cached_property
    def picture(self) -> np.ndarray:
        return read_picture(self.source.file)

    @cached_property
    def prepared(self) -> Prepared:
        return prepare_scan(self.source, self.compute)

    def unloaded(self) -> "Scan":
        """A copy to work on, so that the images which it loads are freed with it."""
        return replace(self, pet=self.pet.unloaded() if self.pet else None)

    def view(self, view: View) -> Volume:
        scan = self._seen_by(view)
        if not view.worth_caching(scan):
            return view.make(scan)

        def build() -> Entry:
            volume = view.make(scan)
            return Entry({"data": volume.data, "affine": volume.affine})

        return Volume(**self.compute.store.fetch("views", scan._key_of(view), build).arrays)  # type: ignore[arg-type]

    def facts(self) -> dict[str, Any]:
        """The quality, warnings and measures of a prepared volume, without the cost of loading its maps."""

        def build() -> Entry:
            prepared, grid = self.prepared, self.prepared.native_grid
            found = {
                "quality": prepared.quality,
                "warnings": prepared.warnings,
                "measures": prepared.measures,
            }
            return Entry({}, found | {"grid": grid_name(grid.shape, grid.affine)})

        return self.compute.store.fetch("facts", self.key, build).facts

    def is_ready(self, views: Sequence[View]) -> bool:
        """Whether its facts and these views can be had without real work."""
        store, scans = self.compute.store, {view: self._seen_by(view) for view in views}
        paths = [store.path("views", s._key_of(view)) for view, s in scans.items() if view.worth_caching(s)]
        paths += [] if self.is_picture else [store.path("facts", self.key)]
        return all(path.exists() for path in paths)

    def _seen_by(self, view: View) -> "Scan":
        return self.pet if view.pet and self.pet else self

    def _key_of(self, view: View) -> object:
        return [self.key, type(view).__name__, view, VIEW_VERSION]


@dataclass(frozen=True, eq=False)
class Scans:
    """Rows of a cohort table, with the columns `key`, `pet_key` and `reference` that loading adds."""

    rows: pd.DataFrame
    compute: Compute

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Scan]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, position: int) -> Scan:
        row = self._records[position]
        source, pet = sources_of(row)
        paired = Scan(pet, row["pet_key"], self.compute) if pet else None
        return Scan(source, row["key"], self.compute, paired, row["age"], row["sex"])

    def where(self, chosen: Any) -> "Scans":
        """The rows at these positions, or where this mask is true. They keep their index."""
        return replace(self, rows=self.rows.iloc[np.asarray(chosen)])

    def joined(self, other: "Scans") -> "Scans":
        return replace(self, rows=pd.concat([self.rows, other.rows]))

    def read(self, views: Sequence[View], position: int) -> tuple[np.ndarray, ...]:
        scan = self[position]
        return tuple(scan.view(view).data for view in views)

    @cached_property
    def _records(self) -> list[dict[Any, Any]]:
        return list(self.rows.to_dict("records"))


def sources_of(row: dict[Any, Any]) -> tuple[Source, Source | None]:
    """What to prepare for a row: its scan, and its paired PET if it has one."""
    source = Source(Path(row["file"]), row["modality"], row["space"], reference=row["reference"])
    if not row["pet_file"]:
        return source, None
    t1 = source.file if (source.modality, source.space) == ("T1", "native") else None
    return source, replace(source, file=Path(row["pet_file"]), modality="FDG", t1=t1)


def grid_name(shape: Sequence[int], affine: np.ndarray) -> str:
    """Text that is equal for scans whose voxels lie in the same places."""
    return str([list(shape), (np.round(affine, 1) + 0.0).tolist()])
