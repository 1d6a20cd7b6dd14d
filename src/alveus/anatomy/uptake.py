"""What a PET or a gray-matter map should look like, and how far one does. None of this needs torch."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from alveus.anatomy.template import mni_grid, template
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume

SPACING_MM = 3.0
WHITE_SHARE = 0.5  # white matter takes up a quarter as much as gray, but looks twice that at a PET's blur


@dataclass(frozen=True)
class Likeness:
    fit: float  # correlation with the expected image, over the brain and its surroundings
    pattern: float  # the same for the detail inside the brain, which any body of that outline lacks
    offset: float  # millimetres between the centres of the bright body and of the template's brain
    coverage: float  # the share of the template's gray matter that has signal
    white_share: float  # white matter's brightness over gray matter's
    surroundings: float  # brightness 10 to 20 mm outside the brain, over that inside
    noise: float  # fine variation in deep white matter, over the brain's brightness


def expected_uptake(gm: Volume, wm: Volume, white_share: float = WHITE_SHARE) -> Volume:
    return blur(gm.holding(gm.data + white_share * wm.data), 3)


def surrounding(mask: Volume) -> Volume:
    """The mask and about 13 mm around it, so that an edge lies within."""
    return mask.holding((blur(mask, 8).data > 0.05).astype(np.float32))


def in_view(scan: Volume, grid: Grid, from_mni: np.ndarray | None = None) -> np.ndarray:
    """Which of the grid's voxels lie in the scan's field of view."""
    coarse = Grid.of(scan).coarsened(np.inf)
    box = Volume(np.ones(coarse.shape, np.float32), coarse.affine)
    return resample(box, grid, transform=from_mni).data > 0.5


def likeness(
    scan: Volume, from_mni: np.ndarray | None = None, expected_white: float = WHITE_SHARE
) -> Likeness:
    """How a scan compares with the template, where `from_mni` takes MNI millimetres to the scan's."""
    grid, brain, zones = mni_grid(SPACING_MM), template(SPACING_MM), _zones()
    image, seen = resample(scan, grid, transform=from_mni), in_view(scan, grid, from_mni)
    smooth = blur(image, 3).data
    level = float(np.percentile(smooth[brain.mask.data > 0.5], 75))
    if level <= 0 or not (inner := zones["inner"] & seen).any():
        return Likeness(0, 0, 0, 0, 0, 0, 0)

    near, deep, ring = (zones[name] & seen for name in ("near", "deep", "ring"))
    tissue = np.stack([zones["gm"][inner], zones["wm"][inner]], 1)
    gray, white = np.linalg.lstsq(tissue, smooth[inner])[0]
    expected = zones["gm"] + expected_white * zones["wm"]
    usual = np.percentile(expected[brain.mask.data > 0.5], 75)
    with np.errstate(invalid="ignore", divide="ignore"):  # as for a flat image
        return Likeness(
            *np.nan_to_num(
                [
                    np.corrcoef(smooth[near], expected[near])[0, 1],
                    np.corrcoef((smooth - blur(image, 10).data)[inner], zones["detail"][inner])[0, 1],
                    np.linalg.norm(_centre(smooth / level, seen) - _centre(expected / usual, seen)),
                    np.average(smooth > 0.12 * level, weights=brain.gm.data),
                    white / max(gray, 1e-3 * level),
                    smooth[ring].sum() / ring.sum() / level,
                    np.sqrt(np.square(image.data - smooth)[deep].sum() / deep.sum()) / level,
                ]
            ).tolist()
        )


def _centre(relative: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Of the places with over about a third of the brain's brightness, however much more they have."""
    body = (4 * relative - 1).clip(0, 1) * seen
    profiles = [body.sum(others) for others in ((1, 2), (0, 2), (0, 1))]
    return SPACING_MM * np.array([line @ np.arange(len(line)) / line.sum() for line in profiles])


@cache
def _zones() -> dict[str, np.ndarray]:
    brain = template(SPACING_MM)
    spread = blur(brain.mask, 8).data
    gm, wm = (blur(tissue, 4).data for tissue in (brain.gm, brain.wm))
    expected = expected_uptake(brain.gm, brain.wm, 0.25)
    return {
        "gm": gm,
        "wm": wm,
        "detail": expected.data - blur(expected, 10).data,
        "deep": wm > 0.8,
        "inner": blur(brain.mask, 4).data > 0.93,
        "near": spread > 0.03,
        "ring": (spread > 0.006) & (spread < 0.1),
    }
