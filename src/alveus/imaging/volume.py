"""The one type for a 3D image."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Volume:
    data: np.ndarray  # (X, Y, Z)
    affine: np.ndarray  # (4, 4), from voxel indices to RAS millimetres
    warnings: tuple[str, ...] = ()  # doubts that arose in reading it, for the user

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres between voxels along each axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def holding(self, data: np.ndarray) -> "Volume":
        """Other values on the same grid."""
        return replace(self, data=data)
