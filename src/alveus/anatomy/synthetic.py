"""Synthetic scans of synthetic people, made from the template. They test software, and that is all.

A seed is a person: a head size, a shape and cortical folds of their own, at any voxel size. `scan` numbers
that person's scans, which differ in pose, bias field and noise. `severity` runs from 0 (healthy) to 1
(dementia).
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from alveus.anatomy.synthetic_disease import (
    MEDIAL_TEMPORAL,
    PATTERN_MM,
    around,
    atrophy,
    displacement,
    hypometabolism,
    random_field,
    simulate_pet,
)
from alveus.anatomy.template import mni_grid, template
from alveus.imaging.filters import blur
from alveus.imaging.resample import FWHM_PER_SIGMA, Grid, resample
from alveus.imaging.volume import Volume

FIELD_OF_VIEW_MM = np.array([184, 232, 212])
HEAD_CENTRE = np.array([0, -12, -8])  # the place in MNI space that lies in the middle of the field of view
DEEP_NUCLEI = ((16, -8, 2, 32), (0, -28, -36, 26))  # with the brainstem: here nobody has folds
T1_BRIGHTNESS = (0.62, 1.0, 0.22)  # gray matter, white matter, CSF
FOLDS, SHAPE, METABOLISM, POSE, SIGNAL, PET = range(6)  # a random stream each, so one never shifts another


@dataclass(frozen=True)
class Phantom:
    """A head whose truth is known."""

    t1: Volume
    gm: Volume  # the share of each voxel
    wm: Volume
    csf: Volume
    in_mni: np.ndarray  # (3, X, Y, Z): the place in the template that each voxel shows, in millimetres


def synthetic_head(seed: int, *, severity: float = 0.0, spacing: float = 2.0, scan: int = 0) -> Volume:
    """A raw T1 of a whole head."""
    return phantom(seed, severity=severity, spacing=spacing, scan=scan).t1


def phantom(
    seed: int,
    *,
    severity: float = 0.0,
    spacing: float = 2.0,
    scan: int = 0,
    noise: float = 0.025,
    bias: float = 0.1,
) -> Phantom:
    """A raw T1 with its true tissue. `noise` and `bias` are shares of white matter's brightness."""
    from alveus.anatomy.synthetic_skull import surroundings

    random = np.random.default_rng([seed, SIGNAL, scan])
    grid = _scanner_grid(spacing)
    head_in_mni, in_mni = _places(seed, severity, grid, np.random.default_rng([seed, POSE, scan]))
    tissue = [_seen_at(part, in_mni, spacing) for part in _tissue(seed, spacing, severity)]
    t1 = sum(brightness * part for brightness, part in zip(T1_BRIGHTNESS, tissue, strict=True))
    t1 += (1 - sum(tissue)) * _seen_at(surroundings(_detail_mm(spacing)), head_in_mni, spacing)
    shading = resample(random_field(random, _scanner_grid(12), 50), grid).data
    t1 *= np.exp(bias * np.tanh(shading))
    real, imaginary = noise * random.standard_normal((2, *grid.shape), np.float32)
    t1 = np.hypot(t1 + real, imaginary) * np.float32(
        random.uniform(400, 1200)
    )  # Rician, in a scanner's units
    gm, wm, csf = (Volume(part, grid.affine) for part in tissue)
    return Phantom(Volume(t1, grid.affine), gm, wm, csf, in_mni)


def synthetic_pet(
    seed: int,
    *,
    severity: float = 0.0,
    spacing: float = 2.0,
    scan: int = 0,
    atrophy_severity: float = 0.0,
    space: str = "native",
) -> Volume:
    """FDG-PET, raw or in MNI space. `severity` lowers uptake; `atrophy_severity` is that of the T1."""
    random = np.random.default_rng([seed, METABOLISM])
    loss = hypometabolism(severity)
    loss = loss.holding(loss.data + 0.03 * random_field(random, Grid.of(loss), 10).data)
    if space == "MNI":
        grid = mni_grid(spacing)
        tissue = [resample(part, grid) for part in _tissue(seed, spacing)]
    else:
        grid = _scanner_grid(spacing)
        _, in_mni = _places(seed, atrophy_severity, grid, np.random.default_rng([seed, POSE, scan, PET]))
        *tissue, loss = (
            Volume(_seen_at(part, in_mni, spacing), grid.affine)
            for part in (*_tissue(seed, spacing, atrophy_severity), loss)
        )
    return simulate_pet(*tissue, loss=loss, seed=[seed, PET, scan])


def synthetic_gray_matter(seed: int, *, severity: float = 0.0, spacing: float = 2.0, scan: int = 0) -> Volume:
    """A modulated gray-matter map in MNI space, as CAT12 or `alveus prepare` would write it."""
    grid, coarse = mni_grid(spacing), mni_grid(PATTERN_MM)
    own = 0.06 * random_field(np.random.default_rng([seed, SHAPE]), coarse, 8).data
    error = 0.02 * random_field(np.random.default_rng([seed, SIGNAL, scan]), coarse, 3).data
    modulation = Volume(_size(seed).prod() * np.exp(atrophy(severity).data + own + error), coarse.affine)
    gray = resample(_tissue(seed, spacing)[0], grid)
    return gray.holding((gray.data * resample(modulation, grid).data).astype(np.float32))


def _tissue(seed: int, spacing: float, severity: float = 0.0) -> list[Volume]:
    """One person's gray matter, white matter and CSF in MNI space.

    The template is an average, soft where people differ. Just there, a random field tips the balance between
    white matter and CSF, which draws crisp folds that no warp can turn into someone else's. Around the
    hippocampus, `severity` tips it towards CSF, which opens the temporal horn.
    """
    brain = template(_detail_mm(spacing))
    folds = random_field(np.random.default_rng([seed, FOLDS]), mni_grid(PATTERN_MM), 2.0)
    strength = 1.8 - 1.5 * around(DEEP_NUCLEI + MEDIAL_TEMPORAL)
    tip, horn = (
        np.exp(resample(folds.holding(field), Grid.of(brain.gm)).data)
        for field in (strength * folds.data.clip(-3, 3), (1 + 0.8 * severity) * around(MEDIAL_TEMPORAL))
    )
    odds = [brain.gm.data**2, 1.5 * brain.wm.data**2 * tip, 4 * brain.csf.data**2 * horn / tip]
    scale = brain.mask.data / (sum(odds) + 1e-12)
    return [brain.gm.holding(part * scale) for part in odds]


def _size(seed: int) -> np.ndarray:
    """Along each axis, a person's head over the template, which is larger than most."""
    random = np.random.default_rng([seed, SHAPE, 1])
    return random.normal(0.92, 0.02) + random.normal(0, 0.015, 3)


def _places(
    seed: int, severity: float, grid: Grid, pose: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's place in MNI space, for the skull and for the brain, which alone has atrophied."""
    from scipy.spatial.transform import Rotation

    from alveus.imaging.fields import lattice

    to_mni = np.eye(4)
    turn = Rotation.from_euler("xyz", pose.uniform(-1, 1, 3) * (12, 5, 5), degrees=True).as_matrix()
    to_mni[:3, :3] = turn / _size(seed)[:, None]
    to_mni[:3, 3] = HEAD_CENTRE + pose.uniform(-5, 5, 3)
    posed = lattice(to_mni @ grid.affine, grid.shape).numpy()

    random, coarse = np.random.default_rng([seed, SHAPE]), mni_grid(PATTERN_MM)
    outline, inner = (
        np.stack([millimetres * random_field(random, coarse, width).data for _ in range(3)])
        for millimetres, width in ((1.0, 20), (0.3, 6))
    )
    deep = (2 * blur(template(PATTERN_MM).mask, 6).data - 1).clip(0, 1)  # 0 at the skull
    within = deep * (inner + severity * _full_displacement())
    field, sparse = Volume(np.concatenate([outline, outline + within]), coarse.affine), _scanner_grid(4)
    shifts = _seen_at(field, lattice(to_mni @ sparse.affine, sparse.shape).numpy())
    shifts = np.stack([resample(Volume(shift, sparse.affine), grid).data for shift in shifts])
    return posed + shifts[:3], posed + shifts[3:]


@cache
def _full_displacement() -> np.ndarray:
    return displacement(atrophy(1))


def _seen_at(volume: Volume, places: np.ndarray, spacing: float | None = None) -> np.ndarray:
    """An image at places in millimetres, as voxels `spacing` wide see it; or, without that, a field."""
    import torch

    from alveus.imaging.fields import sample, transform_points

    if spacing is not None and (excess := spacing**2 - volume.spacing[0] ** 2) > 0:
        volume = blur(volume, np.sqrt(excess) / FWHM_PER_SIGMA)
    points = transform_points(np.linalg.inv(volume.affine), torch.from_numpy(places))
    outside = "border" if spacing is None else "zeros"
    return sample(torch.from_numpy(volume.data), points, outside=outside).numpy()


def _detail_mm(spacing: float) -> float:
    """The grid on which a head is drawn before it is scanned."""
    return float(np.clip(spacing, 1.5, 3))


def _scanner_grid(spacing: float) -> Grid:
    shape = np.ceil(FIELD_OF_VIEW_MM / spacing).astype(int)
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = -spacing * (shape - 1) / 2
    return Grid(tuple(shape.tolist()), affine)
