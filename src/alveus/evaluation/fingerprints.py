"""What tells one head from another: its fine detail, with brightness and contrast taken out.

A fingerprint is int8, (parts, values). Its parts are the even and odd halves of the detail about each mirror
axis, so a flip only changes their signs, and every flip is tried at the cost of one comparison.
"""

from functools import cache

import numpy as np
from PIL import Image

from alveus.anatomy.template import template
from alveus.imaging.filters import blur
from alveus.imaging.volume import Volume

FINGERPRINT_VERSION = 3  # raise it whenever the same image would give other values
VOLUME_MM = 4.0
PIXELS = 80
KEPT_FREQUENCIES = 0.75  # of the highest; the rest is mostly noise and compression
LEAST_CONTENT = 0.02  # of a picture's area; with less it is blank, and could be anyone's


def volume_fingerprints(volume: Volume) -> dict[str, np.ndarray]:
    """From a scan on the MNI grid of VOLUME_MM."""
    brain = template(VOLUME_MM).mask.data > 0.5
    detail = volume.data - blur(volume, VOLUME_MM).data
    half = (brain & brain[::-1])[: len(brain) // 2]
    left, right = detail[: len(half)][half], detail[::-1][: len(half)][half]
    even = left + right
    return {"volume": _quantise(np.stack([even - even.mean(), left - right]))}


def picture_fingerprints(picture: np.ndarray) -> dict[str, np.ndarray]:
    """Three views of a picture, each of which finds what the others miss. A blank picture's are all zero.

    `edges` is the detail as it lies in the frame, which neighbouring slices share.
    `folds` leaves out the arcs of skull and scalp, which near the crown move from slice to slice.
    `posed` first centres, turns and scales the head, which undoes the shifts and zooms of augmented copies.
    """
    image = Image.fromarray(picture - picture.min())
    image.thumbnail((128, 128), Image.Resampling.BILINEAR, reducing_gap=None)
    pixels = np.asarray(image)
    framed, posed = np.zeros((2, PIXELS, PIXELS), np.float32)
    head = (pixels / (pixels.mean() + 1e-12) - 0.4).clip(0, 0.6)  # nearly even, whatever the contrast
    if ((pixels > 0.1 * pixels.max()) & (head > 0)).mean() > LEAST_CONTENT:
        size, smoothly = (PIXELS, PIXELS), Image.Resampling.BILINEAR
        framed = np.asarray(image.resize(size, smoothly))
        posed = np.asarray(image.transform(size, Image.Transform.AFFINE, _pose(head), smoothly))
    edges, halved = _detail(framed), posed[::2] + posed[1::2]
    return {
        "edges": _spectrum(edges),
        "folds": _spectrum(_without_arcs(edges)),
        "posed": _spectrum(_without_arcs(_detail(halved[:, ::2] + halved[:, 1::2]))),
    }


def _pose(head: np.ndarray) -> list[float]:
    """The affine from a square of PIXELS onto the head's principal axes, as Pillow takes it."""
    x, y = (np.vander(np.arange(length) + 0.5, 3, increasing=True) for length in head.shape[::-1])
    moments = x.T @ head.T @ y / head.sum()  # [i, j] is the mean of x**i * y**j
    centre = moments[[1, 0], [0, 1]]
    variances, axes = np.linalg.eigh(moments[[[2, 1], [1, 0]], [[0, 1], [1, 2]]] - np.outer(centre, centre))
    steps = axes * np.sqrt(variances.clip(0)) * 4 / PIXELS  # an even ellipse is four deviations across
    return np.c_[steps, centre - steps.sum(axis=1) * PIXELS / 2].ravel().tolist()


def _detail(square: np.ndarray) -> np.ndarray:
    """Evening out the contrast lets every fold count, not just the few strong edges that all heads share."""
    detail = square - _smooth(square, 0.9)
    contrast = np.sqrt(_smooth(detail**2, 1.4))
    return detail / (contrast + 0.15 * contrast.mean() + 1e-12)


def _without_arcs(detail: np.ndarray) -> np.ndarray:
    """Faded wherever the edges nearby all run one way: by the coherence of the structure tensor."""
    down, across = np.gradient(detail)
    dd, aa, da = _smooth(np.stack([down * down, across * across, down * across]), 2.0)
    return detail * (1 - ((dd - aa) ** 2 + 4 * da**2) / ((dd + aa) ** 2 + 1e-9)) ** 2


def _spectrum(detail: np.ndarray) -> np.ndarray:
    """Cosines of even order are symmetric and those of odd order are not, which gives the four parts."""
    from scipy.fft import dctn

    spectrum, order = dctn(detail, norm="ortho"), np.arange(len(detail) // 2)
    kept = order[:, None] ** 2 + order**2 < (KEPT_FREQUENCIES * len(order)) ** 2
    return _quantise(np.stack([spectrum[down::2, across::2][kept] for down in (0, 1) for across in (0, 1)]))


def _smooth(squares: np.ndarray, sigma: float) -> np.ndarray:
    matrix = _gaussian_matrix(squares.shape[-1], sigma)  # at this size, faster than a filter
    return matrix @ squares @ matrix.T


@cache
def _gaussian_matrix(side: int, sigma: float) -> np.ndarray:
    from scipy.ndimage import gaussian_filter1d

    return gaussian_filter1d(np.eye(side, dtype=np.float32), sigma, axis=0)


def _quantise(parts: np.ndarray) -> np.ndarray:
    return np.rint(parts * (16 / (parts.std() + 1e-12))).clip(-127, 127).astype(np.int8)
