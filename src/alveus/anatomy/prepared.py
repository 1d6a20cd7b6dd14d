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
FRACTIONS = ("gm", "wm", "mask")  # stored in 8 bits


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
        {name: _packed(name, volume.data) for name, volume in volumes.items()},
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


def _packed(name: str, data: np.ndarray) -> np.ndarray:
    return (data * 255 + 0.5).astype(np.uint8) if name in FRACTIONS else data


@dataclass(frozen=True)
class Prepared:
    """The stored volumes are `image` and, where a T1 gave them, these:

    gm, wm, mask    shares of each voxel; like `image`, in the scan's own millimetres
    warp, unwarp    the nonlinear displacements and their inverse, in MNI millimetres
    map             a T1's modulated gray matter, in MNI space
    """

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

    @property
    def from_mni(self) -> np.ndarray:
        """(4, 4): the affine alignment, from MNI millimetres to the scan's."""
        return np.array(self.entry.facts["from_mni"])

    @property
    def has_anatomy(self) -> bool:
        """Whether a T1 gave it tissue maps and a warp. If not, the template's maps stand in."""
        return "warp" in self.entry.arrays

    def volume(self, name: str) -> Volume:
        """A stored volume, or "csf", as float32."""
        if name == "csf":
            mask = self.volume("mask")
            return mask.holding(np.maximum(mask.data - self.volume("gm").data - self.volume("wm").data, 0))
        data = self.entry.arrays[name].astype(np.float32)
        if name in FRACTIONS:
            data /= 255
        return Volume(data, np.array(self.entry.facts["affines"][name]))

    def in_mni(self, content: str, grid: Grid) -> Volume:
        """One of these, on any grid in MNI space.

        map             what classifiers learn from: modulated gray matter, or SUVR
        warped          the brain alone through the warp; for PET and gray-matter maps, the same as `map`
        head, brain     through the affine alignment only, with and without the skull
        gm, wm, csf, mask   shares of each voxel, aligned with `head`
        """
        if content == "map" and "map" in self.entry.arrays:
            return resample(self.volume("map"), grid)
        if content in ("map", "warped") and self.has_anatomy:
            image = self.volume("image")
            return self.through_warp(self._stripped() if "map" in self.entry.arrays else image, grid)
        if content in ("map", "warped", "head"):
            return resample(self.volume("image"), grid, transform=self.from_mni)
        if content == "brain":
            head = self.in_mni("head", grid)
            return head.holding(head.data * self.in_mni("mask", grid).data)
        if self.has_anatomy:
            return resample(self.volume(content), grid, transform=self.from_mni)
        return resample(getattr(template(), content), grid)

    def through_warp(self, volume: Volume, grid: Grid) -> Volume:
        """Any volume in the scan's own millimetres, carried into MNI space along the warp."""
        from alveus.anatomy.deformation import pull

        return pull(volume, self.volume("warp"), self.from_mni, grid)

    def to_native(
        self, volume: Volume, warped: bool, grid: Grid | None = None, nearest: bool = False
    ) -> Volume:
        """An MNI volume on the scan's own anatomy. `warped` says that it lines up with `map`, not `head`."""
        grid = grid or self.native_grid
        if not (warped and self.has_anatomy):
            return resample(volume, grid, transform=np.linalg.inv(self.from_mni), nearest=nearest)
        from alveus.anatomy.deformation import push

        return push(volume, self.volume("unwarp"), self.from_mni, grid, nearest=nearest)

    def density_to_native(self, density: Volume, warped: bool, grid: Grid) -> Volume:
        """As `to_native`, from amounts per ml of MNI space to amounts per ml of the scan. Their sum stays."""
        carried = self.to_native(density, warped, grid).data / abs(float(np.linalg.det(self.from_mni)))
        if warped and self.has_anatomy:
            import torch

            from alveus.anatomy.deformation import jacobian

            unwarp = self.volume("unwarp")
            growth = jacobian(torch.from_numpy(unwarp.data), unwarp.spacing[0]).clamp_(min=0).numpy()
            carried *= self.to_native(unwarp.holding(growth), False, grid).data
        return Volume(carried, grid.affine)

    def on_scan(self, name: str) -> Volume:
        """The stored "mask", "gm", "wm" or "csf" on the file's own grid."""
        return resample(self.volume(name), self.native_grid)

    def deformation(self, grid: Grid) -> Volume:
        """(X, Y, Z, 3): for each voxel of a grid in MNI space, the scan's RAS position in millimetres."""
        from alveus.anatomy.deformation import positions

        return Volume(positions(self.volume("warp"), self.from_mni, grid).movedim(0, -1).numpy(), grid.affine)

    def _stripped(self) -> Volume:
        mask = self.volume("mask")
        return mask.holding(mask.data * resample(self.volume("image"), Grid.of(mask)).data)
