"""Stacks of 2D slices in [0, 1]: cut from a volume, or a 2D image as a stack of one."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import Field

from alveus.imaging.resample import Grid
from alveus.imaging.volume import Volume
from alveus.views.scans import Scan, View

Plane = Literal["axial", "coronal", "sagittal"]
Side = Annotated[int, Field(ge=16, le=1024)]  # of a slice, in pixels

THUMBNAIL_PIXELS = 96 * 96
CENTRE = np.array([0.0, -18.0, 18.0])  # of MNI's 181 x 217 x 181 mm box
EXTENT = np.array([181.0, 217.0, 181.0])
RIGHT, FRONT, UP = np.eye(3)
DIRECTIONS = {  # of a picture's rows, its columns, and the stack
    "axial": (-FRONT, RIGHT, UP),
    "coronal": (-UP, RIGHT, FRONT),
    "sagittal": (-UP, FRONT, RIGHT),
}


@dataclass(frozen=True, kw_only=True)
class Slices(View):
    """(rows, columns, slices). Each slice shows the whole head, stretched to `size`."""

    size: tuple[int, int] = (224, 224)
    plane: Plane = "axial"
    count: int = 30
    step: float = 1.0  # mm between slices
    offset: float = 0.0  # mm from the centre of MNI's box to the middle of the stack
    content: str = "brain"  # as in Prepared.in_mni

    def make(self, scan: Scan) -> Volume:
        if scan.is_picture:
            resized = Image.fromarray(scan.picture).resize(self.size[::-1], Image.Resampling.BILINEAR)
            return Volume(np.array(resized)[:, :, None], np.eye(4))
        stack = scan.prepared.in_mni(self.content, self.grid())
        if self.content not in ("head", "brain", "warped"):
            return stack  # fractions and maps, whose scale has a meaning
        brightest = np.percentile(stack.data, 99.5)
        return stack.holding((stack.data / max(brightest, 1e-6)).clip(0, 1).astype(np.float32))

    def worth_caching(self, scan: Scan) -> bool:
        """A large view of a picture would take many times the room of its file, and save little."""
        return not scan.is_picture or self.size[0] * self.size[1] <= THUMBNAIL_PIXELS

    def grid(self) -> Grid:
        down, across, through = DIRECTIONS[self.plane]
        shape = (*self.size, self.count)
        steps = np.stack([down * EXTENT / shape[0], across * EXTENT / shape[1], through * self.step], axis=1)
        affine = np.eye(4)
        affine[:3, :3] = steps
        affine[:3, 3] = CENTRE + through * self.offset - steps @ (np.array(shape) - 1) / 2
        return Grid(shape, affine)
