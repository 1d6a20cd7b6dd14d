"""Known changes to a real head: some that should move no volume, and some that should move one."""

import numpy as np

from alveus.anatomy.align import about, turn
from alveus.anatomy.synthetic_disease import plant_atrophy
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume


def tilted(scan: Volume, brain: Volume) -> Volume:
    """Turned by 15 degrees and resliced with cubic splines, as if the head had lain otherwise."""
    from scipy.ndimage import affine_transform

    to_index = np.linalg.inv(scan.affine) @ turn(np.radians([12, 6, 7]), centre(brain)) @ scan.affine
    return scan.holding(affine_transform(scan.data, to_index, order=3).clip(0))


def tilted_trilinear(scan: Volume, brain: Volume) -> Volume:
    """The same turn, with the interpolation that also blurs."""
    return resample(scan, Grid.of(scan), transform=turn(np.radians([12, 6, 7]), centre(brain)))


def stored_otherwise(scan: Volume, brain: Volume) -> Volume:
    """One axis flipped, the axes in another order, and another unit."""
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = len(scan.data) - 1
    return Volume(37.5 * scan.data[::-1].transpose(2, 0, 1), (scan.affine @ flip)[:, [2, 0, 1, 3]])


def noisier(scan: Volume, brain: Volume) -> Volume:
    """Rician noise of 3% of white matter."""
    sigma = 0.03 * np.percentile(scan.data[brain.data], 75)
    real, imaginary = sigma * np.random.default_rng(0).standard_normal((2, *scan.data.shape), np.float32)
    return scan.holding(np.hypot(scan.data + real, imaginary))


def shaded(scan: Volume, brain: Volume) -> Volume:
    """Times a smooth wave that runs from 0.8 to 1.2 over the brain."""
    x, y, z = np.indices(scan.data.shape, sparse=True)
    wave = np.sin(x * scan.spacing[0] / 60) + np.cos(y * scan.spacing[1] / 70) + z * scan.spacing[2] / 90
    inside = wave[brain.data]
    return scan.holding((scan.data * (0.8 + 0.4 * (wave - inside.min()) / np.ptp(inside))).astype(np.float32))


def shrunk(scan: Volume, brain: Volume) -> Volume:
    """The brain loses 8% of its volume, CSF fills the gap, and the skull stays."""
    grow = about(np.eye(3) / np.cbrt(0.92), centre(brain))
    share = brain.holding(brain.data.astype(np.float32))
    smaller, kept = (resample(each, Grid.of(scan), transform=grow).data for each in (scan, share))
    local = blur(scan.holding(scan.data * share.data), 15).data / (blur(share, 15).data + 1e-6)
    csf = local * np.percentile((scan.data / (local + 1e-6))[brain.data], 3)
    return scan.holding(np.where(brain.data, kept * smaller + (1 - kept) * csf, scan.data))


def with_loss(scan: Volume, region: Volume) -> Volume:
    """The region loses 10% of its volume."""
    return plant_atrophy(scan, region.holding(np.float32(np.log(0.9)) * region.data))


def centre(brain: Volume) -> np.ndarray:
    return brain.affine[:3] @ [*np.argwhere(brain.data).mean(0), 1]


HARMLESS = (tilted, tilted_trilinear, stored_otherwise, noisier, shaded)
