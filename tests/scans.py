"""Volumes prepared through a file, as a user's are."""

import numpy as np

from alveus.anatomy.prepare import Source, prepare_scan
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.runtime.compute import Compute


def prepared(folder, volume, modality="T1", space="native", **more):
    write_volume(folder / f"{modality}.nii.gz", volume)
    return prepare_scan(Source(folder / f"{modality}.nii.gz", modality, space, **more), Compute(1))


def shifted(volume, millimetres):
    """The same voxels under a header that puts them elsewhere."""
    affine = volume.affine.copy()
    affine[:3, 3] += millimetres
    return Volume(volume.data, affine)


def left_half(volume):
    return Volume(volume.data[: len(volume.data) // 2], volume.affine)


def noise_like(volume):
    return volume.holding(np.random.default_rng(0).random(volume.data.shape, np.float32))
