"""The MNI152 2009a symmetric template (Fonov et al., 2011) that nilearn bundles, on CAT12's grid."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume

BOX_MM = np.array([[-84, -120, -72], [84, 84, 96]])  # the first and last voxels of CAT12's maps
BRAIN_CENTRE = np.array([0.0, -22.0, 9.5])  # of the template's mask


@dataclass(frozen=True)
class Template:
    t1: Volume  # without a skull; white matter is about 1
    mask: Volume  # the brain's share of each voxel, 0 to 1
    gm: Volume
    wm: Volume
    csf: Volume  # the rest of the mask


def mni_grid(spacing_mm: float = 1.5) -> Grid:
    """CAT12's box in RAS order: 113 x 137 x 113 voxels at 1.5 mm."""
    steps = np.ceil((BOX_MM[1] - BOX_MM[0]) / spacing_mm - 1e-6)
    affine = np.diag([spacing_mm, spacing_mm, spacing_mm, 1.0])
    affine[:3, 3] = BOX_MM.mean(0) - spacing_mm * steps / 2
    return Grid(tuple(int(count) + 1 for count in steps), affine)


@cache
def template(spacing_mm: float = 1.5) -> Template:
    """The template on `mni_grid(spacing_mm)`. Its arrays are shared: do not write to them."""
    grid = mni_grid(spacing_mm)
    t1, gm, wm = (resample(_bundled(name), grid).data / 255 for name in ("t1", "gm", "wm"))
    mask = resample(_bundled("t1").holding(_bundled("t1").data > 0), grid).data.clip(0, 1)
    total = np.maximum(gm + wm, 1e-6)
    inside = np.minimum(mask / total, 1)  # the tissue maps spill a little over the mask
    gm, wm = gm * inside, wm * inside
    t1 /= np.median(t1[wm > 0.9 * wm.max()])
    return Template(*(Volume(data, grid.affine) for data in (t1, mask, gm, wm, (mask - gm - wm).clip(0, 1))))


@cache
def _bundled(name: str) -> Volume:
    """One of the 1 mm, 8-bit files, found without importing nilearn, which takes seconds."""
    spec = find_spec("nilearn")
    assert spec is not None and spec.origin is not None
    file = Path(spec.origin).parent / f"datasets/data/mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz"
    return read_bundled(file)


def read_bundled(file: Path) -> Volume:
    """A .nii.gz that comes with a package, and so needs no checks, in the type in which it is stored."""
    image = nibabel.Nifti1Image.from_bytes(igzip.decompress(file.read_bytes()))
    return Volume(np.asarray(image.dataobj), image.affine)
