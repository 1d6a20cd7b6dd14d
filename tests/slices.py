"""Made-up slices of made-up heads."""

import numpy as np
from scipy.ndimage import gaussian_filter


def stack_of_slices(person, count, step=1, side=64):
    """(count, side, side) in [0, 1]: everyone's outline, and own folds that change slowly with depth."""
    noise = np.random.default_rng(person).standard_normal((count * step, side, side), np.float32)
    folds = gaussian_filter(noise, (1.8, 1.3, 1.3))[::step]
    down, across = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    head = gaussian_filter(1.0 * (np.hypot(down / 0.8, across / 0.62) < 1), 0.7)
    return (head * (0.6 + 0.3 * np.tanh(folds / folds.std()))).astype(np.float32)
