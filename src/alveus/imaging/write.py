"""Volumes out, as compressed NIfTI with a header that holds geometry alone."""

from pathlib import Path

import nibabel
from isal import igzip

from alveus.imaging.volume import Volume
from alveus.runtime.files import whole


def write_volume(path: Path, volume: Volume, scale: float = 1.0) -> None:
    """Write the data in its own type, as .nii.gz. Readers will multiply the stored values by `scale`."""
    image = nibabel.Nifti1Image(volume.data, volume.affine)
    image.header.set_xyzt_units("mm")
    image.header.set_slope_inter(scale, 0)
    with whole(path) as partial:
        partial.write_bytes(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
