"""What surrounds a synthetic brain, since the template has no skull: bone, scalp, face and neck."""

from functools import cache

import numpy as np
from scipy.ndimage import distance_transform_edt

from alveus.anatomy.template import template
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume

# Brightness in a T1 (white matter is 1), by millimetres outside the brain.
VAULT_MM = (0.0, 1.5, 3.0, 4.5, 6.0, 7.5, 9.5, 11.5, 13.0, 14.5)
VAULT_T1 = (0.25, 0.15, 0.06, 0.3, 0.08, 0.1, 1.2, 1.1, 0.5, 0.0)
MUSCLE, FAT, AIR, VITREOUS, CORD = 0.5, 1.2, 0.02, 0.2, 0.9

# Ellipsoids in MNI millimetres, as a centre and three half-axes. Those off the midline are mirrored.
Ellipsoid = tuple[tuple[int, int, int], tuple[int, int, int]]
FLESH: tuple[Ellipsoid, ...] = (
    ((0, -32, -110), (64, 72, 120)),  # neck
    ((0, 22, -68), (68, 66, 72)),  # face
    ((0, 86, -58), (11, 18, 24)),  # nose
)
PARTS: tuple[tuple[Ellipsoid, float], ...] = (
    (((31, 46, -38), (17, 26, 16)), FAT),  # orbit
    (((34, 60, -38), (12, 12, 12)), VITREOUS),
    (((0, 28, -52), (13, 36, 18)), AIR),  # sphenoid sinus and nasal cavity
    (((26, 42, -72), (13, 17, 14)), AIR),  # maxillary sinus
    (((48, -26, -48), (18, 12, 11)), AIR),  # petrous bone
    (((0, 2, -108), (11, 9, 40)), AIR),  # pharynx
)
CANAL: tuple[tuple[Ellipsoid, float], ...] = (
    (((0, -46, -125), (13, 13, 70)), VAULT_T1[0]),
    (((0, -46, -115), (6, 6, 70)), CORD),
)


@cache
def surroundings(spacing_mm: float) -> Volume:
    """The T1 of a head without its brain, in MNI space. Where the brain goes, it is as dark as CSF."""
    size, corner = np.array([216, 252, 264]), (-108, -132, -156)
    affine = np.diag([spacing_mm] * 3 + [1.0])
    affine[:3, 3] = corner
    grid = Grid(tuple(int(count) + 1 for count in size / spacing_mm), affine)
    coarse = Grid(tuple(int(count) + 1 for count in size / 3), affine @ np.diag([3 / spacing_mm] * 3 + [1]))
    outside = resample(_distance_from_brain(coarse), grid).data
    indices = np.indices(grid.shape, np.float32, sparse=True)
    position = [index * spacing_mm + first for index, first in zip(indices, corner, strict=True)]

    depth = np.max([_depth(part, position) for part in FLESH], axis=0)
    flesh = np.interp(depth, (0, 2, 6, 9), (0, FAT, FAT, MUSCLE))
    for part, brightness in PARTS:
        flesh += (brightness - flesh) * (_depth(part, position) / 2).clip(0, 1)
    head = np.interp(outside, VAULT_MM, VAULT_T1)
    head += (flesh - head) * (depth / 6).clip(0, 1) * ((outside - 4) / 2).clip(0, 1)
    for part, brightness in CANAL:
        head += (brightness - head) * (_depth(part, position) / 2).clip(0, 1) * (position[2] < -68)
    return Volume(head.astype(np.float32), affine)


def _distance_from_brain(grid: Grid) -> Volume:
    """Millimetres outside a smooth hull of the template's brain."""
    hull = blur(resample(template(3.0).mask, grid), 4).data > 0.4
    distance = distance_transform_edt(~hull, sampling=grid.spacing) - grid.spacing[0] / 2
    return blur(Volume(distance, grid.affine), 2)


def _depth(ellipsoid: Ellipsoid, position: list[np.ndarray]) -> np.ndarray:
    """About how many millimetres inside the ellipsoid each voxel lies; negative outside."""
    centre, half_axes = ellipsoid
    mirrored = [abs(position[0]), *position[1:]]
    squares = [
        ((at - middle) / half) ** 2 for at, middle, half in zip(mirrored, centre, half_axes, strict=True)
    ]
    return (1 - np.sqrt(sum(squares))) * min(half_axes)
