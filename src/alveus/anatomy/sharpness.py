"""Coarse scans brought to one sharpness, for blur turns thin CSF and white matter into gray matter."""

import numpy as np
from scipy import fft

from alveus.imaging.filters import blur
from alveus.imaging.volume import Volume

VOXELS_MM = (1.4, 1.8)  # from which it starts to apply, and applies in full; finer scans have detail to spare
COARSEST_MM = 3.2  # a longer side lacks the second band
BANDS = np.array([[0.05, 0.075], [0.125, 0.15]])  # cycles a mm; finer detail is mostly noise and aliasing
WANTED_FALL = 2.2  # the log of the first band's power over the second's; the atlas's heads have 2.1
UNDONE = 0.9  # of the blur that is found
MOST_UNDONE = 0.35  # a variance in voxels; a trilinear reslicing adds 1/6
FADE = (0.4, 0.6)  # cycles a voxel. Only some directions hold such detail, so it depends on the head's tilt.


def evenly_sharp(brain: Volume, shading: np.ndarray, mask: Volume) -> Volume:
    """Sharpened or blurred; or the same volume, if its voxels are too fine or too coarse for that."""
    share = float(np.interp(np.cbrt(brain.spacing.prod()), VOXELS_MM, (0, 1)))
    if not share or brain.spacing.max() > COARSEST_MM:
        return brain
    variances = UNDONE * excess_blur(brain.holding(brain.data / shading), mask) / brain.spacing**2
    squares = _squared_frequencies(brain)
    radius = np.sqrt(sum(squares))
    exponent = sum(map(np.multiply, variances.clip(-MOST_UNDONE, MOST_UNDONE), squares))
    gain = np.exp(2 * np.pi**2 * exponent / np.maximum(radius / FADE[0], 1) ** 2)
    gain = 1 - share + share * gain * np.interp(radius, FADE, (1, 0))
    even = fft.irfftn(fft.rfftn(brain.data) * gain.astype(np.float32), brain.data.shape)
    return brain.holding(np.where(brain.data > 0, np.maximum(even, 0.01 * brain.data), 0))  # 0 is no signal


def excess_blur(brain: Volume, mask: Volume) -> float:
    """The variance, in mm2, of the Gaussian that would make a brain of the wanted sharpness like this."""
    detail = (brain.data - blur(brain, 6).data) * np.clip(4 * blur(mask, 4).data - 3, 0, 1)
    power = np.abs(fft.rfftn(detail)) ** 2 + 1e-12
    frequency = np.sqrt(sum(map(np.divide, _squared_frequencies(brain), brain.spacing**2)))
    low, high = (power[(frequency >= start) & (frequency < end)].mean() for start, end in BANDS)
    return float((np.log(low / high) - WANTED_FALL) / (4 * np.pi**2 * np.diff(BANDS.mean(1) ** 2)[0]))


def _squared_frequencies(volume: Volume) -> tuple[np.ndarray, ...]:
    """Along each axis of its real Fourier transform, in cycles a voxel."""
    x, y, z = volume.data.shape
    return np.ix_(fft.fftfreq(x) ** 2, fft.fftfreq(y) ** 2, fft.rfftfreq(z) ** 2)
