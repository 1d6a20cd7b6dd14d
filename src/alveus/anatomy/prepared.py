"""A prepared scan: a few stored volumes and transforms, from which every map is drawn on demand."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from alveus.anatomy.template import template
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume
from alveus.runtime.cache import Entry

TISSUES = ("gm", "wm", "csf")


def entry_of(
    volumes: dict[str, Volume],
    *,
    modality: str,
    native_grid: Grid,
    quality: float,
    from_mni: np.ndarray | None = None,
    warnings: Iterable[str] = (),
    measures: dict[str, float] | None = None,
    **facts: Any,
) -> Entry:
    """What the cache keeps of a prepared scan. `Prepared` says what the parts are."""
    return Entry(
        {name: volume.data for name, volume in volumes.items()},
        {
            "affines": {name: volume.affine for name, volume in volumes.items()},
            "modality": modality,
            "native_grid": native_grid,
            "quality": quality,
            "from_mni": np.eye(4) if from_mni is None else from_mni,
            "warnings": list(warnings),
            "measures": measures or {},
            **facts,
        },
    )


@dataclass(frozen=True)
class Prepared:
    entry: Entry

    @property
    def quality(self) -> float:
        return self.entry.facts["quality"]

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.entry.facts["warnings"])

    @property
    def measures(self) -> dict[str, float]:
        return self.entry.facts["measures"]

    @property
    def native_grid(self) -> Grid:
        grid = self.entry.facts["native_grid"]
        return Grid(tuple(grid["shape"]), np.array(grid["affine"]))

    def volume(self, name: str) -> Volume:
        return Volume(self.entry.arrays[name], np.array(self.entry.facts["affines"][name]))

    def in_mni(self, content: str, grid: Grid) -> Volume:
        if content in TISSUES:
            return resample(getattr(template(), content), grid)
        image = resample(self.volume("image"), grid)
        return (
            image.holding(image.data * resample(template().mask, grid).data) if content == "brain" else image
        )

    def to_native(self, volume: Volume, warped: bool) -> Volume:
        return resample(volume, self.native_grid)
