"""A volume in three planes, with tints and outlines over it, drawn in milliseconds without matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import map_coordinates

from alveus.imaging.volume import Volume

Colour = tuple[int, int, int]
RED, YELLOW, GREEN, BLUE = (255, 70, 50), (255, 215, 0), (60, 220, 130), (70, 160, 255)

HEAD_BOX_MM = ((-92, 92), (-124, 92), (-86, 98))  # a head in MNI space
HIPPOCAMPUS_MM = (-27, -19, -16)

# The axis that a plane cuts, those that run across and up its picture, and the letters at its two sides.
PLANES = ((0, 1, 2, "PA"), (1, 0, 2, "LR"), (2, 0, 1, "LR"))


@dataclass(frozen=True)
class Tint:
    """Colour that is laid on in proportion to a volume's values, from 0 to 1."""

    volume: Volume
    colour: Colour
    opacity: float = 0.8

    def paint(self, picture: np.ndarray, points: np.ndarray) -> None:
        cover = self.opacity * _values(self.volume, points).clip(0, 1)
        picture += cover[..., None] * (np.array(self.colour, np.float32) - picture)


@dataclass(frozen=True)
class Outline:
    """A line around the places where a volume is above one half."""

    volume: Volume
    colour: Colour

    def paint(self, picture: np.ndarray, points: np.ndarray) -> None:
        inside = np.pad(_values(self.volume, points) > 0.5, 1, "edge")
        core = inside[:-2, 1:-1] & inside[2:, 1:-1] & inside[1:-1, :-2] & inside[1:-1, 2:]
        picture[inside[1:-1, 1:-1] & ~core] = self.colour


def three_planes(
    image: Volume,
    layers: Sequence[Tint | Outline] = (),
    *,
    through: Sequence[float] | np.ndarray = HIPPOCAMPUS_MM,
    box: Sequence[tuple[float, float]] = HEAD_BOX_MM,
    white: float | None = None,
    height: int = 216,
) -> np.ndarray:
    """Sagittal, coronal and axial cuts through a point, side by side in uint8 RGB. Left is on the left.

    The volumes may lie on any grids in one space, and `through` and `box` are in its millimetres. Values
    from `white` up are drawn white; by default that is the brightest half percent.
    """
    cuts = [_points(plane, through, box, height) for plane in PLANES]
    values = [_values(image, points) for points in cuts]
    white = white or float(np.percentile(np.hstack(values), 99.5)) or 1.0
    panels = []
    for plane, points, gray in zip(PLANES, cuts, values, strict=True):
        picture = np.repeat((gray / white).clip(0, 1)[..., None] * 255, 3, -1)
        for layer in layers:
            layer.paint(picture, points)
        panels.append(_lettered(picture, plane[3]))
    return np.hstack(panels)


def _points(
    plane: tuple[int, int, int, str],
    through: Sequence[float] | np.ndarray,
    box: Sequence[tuple[float, float]],
    height: int,
) -> np.ndarray:
    """(3, rows, columns): the place in millimetres of each pixel of one cut."""
    cut, across, up, _ = plane
    width = round(height * np.ptp(box[across]) / np.ptp(box[up]))
    points = np.empty((3, height, min(max(width, 1), 3 * height)))
    points[cut] = through[cut]
    points[across] = np.linspace(*box[across], points.shape[2])
    points[up] = np.linspace(*box[up], height)[::-1, None]
    return points


def _values(volume: Volume, points: np.ndarray) -> np.ndarray:
    to_index = np.linalg.inv(volume.affine)
    indices = np.tensordot(to_index[:3, :3], points, 1) + to_index[:3, 3, None, None]
    return map_coordinates(volume.data, indices, np.float32, order=1)


def _lettered(picture: np.ndarray, letters: str) -> np.ndarray:
    panel = Image.fromarray(picture.astype(np.uint8))
    draw, font = ImageDraw.Draw(panel), ImageFont.load_default(max(12, panel.height // 18))
    draw.line((0, 0, 0, panel.height), "gray")  # so that each letter is seen to belong to its own cut
    for letter, left, anchor in zip(letters, (14, panel.width - 14), ("lt", "rt"), strict=True):
        draw.text((left, 5), letter, "white", font, anchor, stroke_width=1, stroke_fill="black")
    return np.asarray(panel)
