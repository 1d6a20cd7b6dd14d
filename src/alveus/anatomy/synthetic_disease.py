"""Alzheimer's disease and FDG uptake as simulated here, for synthetic heads and real ones alike.

The patterns are a few spheres in MNI space. They put the disease roughly where it is, to test software:
they are no model of it. `Prepared.to_native` carries one onto a real head.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from alveus.anatomy.template import mni_grid, template
from alveus.imaging.filters import blur
from alveus.imaging.resample import FWHM_PER_SIGMA, Grid, resample
from alveus.imaging.volume import Volume

PATTERN_MM = 3.0

# Places as x, y, z and radius in millimetres, in the right hemisphere and mirrored in the left.
MEDIAL_TEMPORAL = ((26, -12, -21, 11), (29, -23, -14, 9), (26, -34, -5, 8), (24, -4, -33, 9))
VENTRICLES = ((10, 14, 10, 15), (12, -8, 20, 16), (20, -32, 18, 16), (28, -48, 6, 14))
TEMPOROPARIETAL = ((4, -54, 33, 20), (46, -62, 38, 22), (58, -40, -10, 20))

UPTAKE = {"gm": 4.0, "wm": 1.0, "csf": 0.1}  # the ratios of the Hoffman brain phantom, and a little scatter


def atrophy(severity: float) -> Volume:
    """In MNI space, the log of each voxel's volume over its healthy volume: 0 is health, 1 dementia."""
    return _full_atrophy().holding(severity * _full_atrophy().data)


def hypometabolism(severity: float) -> Volume:
    """In MNI space, the share of gray matter's uptake that is lost: up to 30% at severity 1."""
    return Volume(0.3 * severity * around(TEMPOROPARIETAL), mni_grid(PATTERN_MM).affine)


def plant_atrophy(scan: Volume, log_change: Volume) -> Volume:
    """The scan, deformed so that each place's volume is multiplied by exp(`log_change`).

    `log_change` lies in the scan's own space. For a region that loses 10%, it is log(0.9) in the region and
    0 elsewhere: the tissue around then closes in, and keeps its own volume. It is resampled by cubic splines,
    for a trilinear blur would itself pass for a change of tissue, and would give patients away.
    """
    from scipy.ndimage import map_coordinates

    shift = displacement(resample(log_change, Grid.of(scan))) / scan.spacing[:, None, None, None]
    points = np.indices(scan.data.shape) + shift
    return scan.holding(map_coordinates(scan.data, points, np.float32, mode="nearest").clip(0))


def displacement(log_change: Volume) -> np.ndarray:
    """(3, X, Y, Z) millimetres along the grid's axes, to where each voxel's tissue lay before the change.

    It is the smoothest field whose divergence undoes the change: Poisson's equation, solved by FFT.
    """
    from scipy import fft

    shape = log_change.data.shape
    lines = [
        2 * np.pi * fft.fftfreq(size, step) for size, step in zip(shape, log_change.spacing, strict=True)
    ]
    waves = np.meshgrid(*(line.astype(np.float32) for line in lines), indexing="ij", sparse=True)
    divergence = 3 * np.expm1(-log_change.data / 3)  # exact where the change is the same in every direction
    potential = -fft.fftn(divergence) / np.maximum(sum(wave**2 for wave in waves), 1e-12)
    field = np.stack([fft.ifftn(1j * wave * potential).real for wave in waves]).astype(np.float32)
    # A periodic field cannot hold the mean divergence, so that is added as a uniform scaling.
    indices: Sequence[np.ndarray] = np.indices(shape, sparse=True)
    for part, index, step in zip(field, indices, log_change.spacing, strict=True):
        part += divergence.mean() / 3 * step * (index - index.mean())
    return field


def simulate_pet(
    gm: Volume,
    wm: Volume,
    csf: Volume,
    *,
    loss: Volume | None = None,
    grid: Grid | None = None,
    resolution_mm: float = 6.0,
    noise: float = 0.04,
    seed: int | Sequence[int] = 0,
) -> Volume:
    """FDG-PET of a brain with these tissue fractions, on their grid or on `grid`.

    `loss` is a `hypometabolism` in the same space. `resolution_mm` is the scanner's full width at half
    maximum, and `noise` is relative to the uptake of pure gray matter.
    """
    random = np.random.default_rng(seed)
    kept = 1 if loss is None else 1 - resample(loss, Grid.of(gm)).data
    uptake = gm.holding(UPTAKE["gm"] * gm.data * kept + UPTAKE["wm"] * wm.data + UPTAKE["csf"] * csf.data)
    seen = blur(uptake, resolution_mm / FWHM_PER_SIGMA)
    seen = seen.holding(seen.data + 0.15 * blur(uptake, 12).data)  # scatter, and the scalp's faint glow
    if grid is not None:
        seen = resample(seen, grid)
    counting = np.sqrt(UPTAKE["gm"] * seen.data.clip(0))  # as for counts, variance follows the mean
    data = seen.data + noise * counting * random_field(random, Grid.of(seen), 2.0).data
    return seen.holding(data.clip(0) * np.float32(random.uniform(2000, 6000)))  # Bq/ml varies with the dose


def random_field(random: np.random.Generator, grid: Grid, sigma_mm: float) -> Volume:
    """Smooth noise whose standard deviation is 1."""
    field = blur(Volume(random.standard_normal(grid.shape, np.float32), grid.affine), sigma_mm)
    middle = tuple(slice(size // 8, size - size // 8) for size in grid.shape)  # the edges vary more
    return field.holding(field.data / np.sqrt(np.mean(field.data[middle] ** 2)))


@cache
def _full_atrophy() -> Volume:
    brain = template(PATTERN_MM)
    gm, wm, csf = brain.gm.data, brain.wm.data, brain.csf.data
    change = (
        around(MEDIAL_TEMPORAL) * (0.9 * csf - 0.5 * gm)
        + around(VENTRICLES) * 1.2 * csf
        + around(TEMPOROPARIETAL) * (0.3 * csf - 0.1 * gm)
    )
    # The skull holds the same volume as before, so white matter makes up the balance.
    return brain.gm.holding(change - change.sum() * wm / wm.sum())


def around(places: Sequence[tuple[int, int, int, int]]) -> np.ndarray:
    """On the patterns' grid, 1 within the places, falling to 0 across their rims."""
    grid = mni_grid(PATTERN_MM)
    x, y, z = (
        index * PATTERN_MM + first
        for index, first in zip(
            np.indices(grid.shape, np.float32, sparse=True), grid.affine[:3, 3], strict=True
        )
    )
    reach = [((abs(x) - a) ** 2 + (y - b) ** 2 + (z - c) ** 2) / radius**2 for a, b, c, radius in places]
    return np.exp(-0.7 * np.min(reach, axis=0) ** 2).astype(np.float32)
