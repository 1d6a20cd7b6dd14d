"""The block divider model (Khan et al., 2024, equations 5 to 9): a left and a right view of one picture.

The depth is invented from the picture's layout, as for 3D television. It says nothing about anatomy.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.feature import canny
from skimage.transform import hough_line, hough_line_peaks

from alveus.imaging.quaternion_means import quaternion_means

BLOCK = 4  # pixels along each side
EDGE = 0.05  # of the picture's range: a larger step between blocks parts their regions
LINES = 8
SHORTEST_LINE = 1 / 3  # of the picture's side
NEAREST = 255
BOTTOM_IS_NEAR = (1.0, 0.0)


def stereo_views(picture: np.ndarray, baseline: float) -> np.ndarray:
    """(3, rows, columns): the left view, the picture, the right view. `baseline` is in pixels."""
    picture = np.asarray(picture, np.float32)
    if (span := float(np.ptp(picture))) == 0:
        return np.stack([picture] * 3)
    depth = depth_map((picture - picture.min()) / span)
    left, right = warp(picture, depth, baseline / 2), warp(picture, depth, -baseline / 2)
    holes = np.isnan([left, picture, right])
    # A first guess, so that patches can be compared: what a near thing uncovers is like the side it left.
    views = np.stack([_carried_on(left), picture, _carried_on(right[:, ::-1])[:, ::-1]])
    filled = quaternion_means(views, EDGE * span, reach=3, votes=np.where(holes, 1e-6, 1))
    return np.where(holes, filled, views)


def depth_map(picture: np.ndarray) -> np.ndarray:
    """From 0, far, to 255, near, for a picture in [0, 1]."""
    return cross_bilateral(region_depths(group_blocks(picture), depth_gradient(picture)), picture)


def group_blocks(picture: np.ndarray) -> np.ndarray:
    """Each pixel's region: what cutting the strong edges of the blocks' minimum spanning tree would give."""
    rows, columns = np.indices(picture.shape) // BLOCK
    blocks = rows * (columns.max() + 1) + columns
    means = _means(blocks, picture)
    corners = blocks[::BLOCK, ::BLOCK]
    first = np.concatenate([corners[:-1].ravel(), corners[:, :-1].ravel()])
    second = np.concatenate([corners[1:].ravel(), corners[:, 1:].ravel()])
    weak = np.abs(means[first] - means[second]) <= EDGE
    links = coo_array((np.ones(weak.sum()), (first[weak], second[weak])), shape=(len(means), len(means)))
    return np.asarray(connected_components(links, directed=False)[1][blocks])


def depth_gradient(picture: np.ndarray) -> tuple[float, float]:
    """Which way is nearer, down and across: away from where the picture's long straight lines meet."""
    votes, slants, offsets = hough_line(canny(picture))
    _, angles, distances = hough_line_peaks(
        votes, slants, offsets, threshold=SHORTEST_LINE * min(picture.shape), num_peaks=LINES
    )
    normals = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    vanishing, _, rank, _ = np.linalg.lstsq(normals, distances, rcond=0.05)
    away = np.array(picture.shape) / 2 - vanishing
    if rank < 2 or (length := np.abs(away).sum()) < 1:  # no lines, parallel ones, or they meet in the middle
        return BOTTOM_IS_NEAR
    return float(away[0] / length), float(away[1] / length)


def region_depths(regions: np.ndarray, gradient: tuple[float, float]) -> np.ndarray:
    """Each region lies at the depth of its centre of gravity."""
    (height, width), (rows, columns) = regions.shape, np.indices(regions.shape)
    slope = gradient[0] * (rows / height - 0.5) + gradient[1] * (columns / width - 0.5)
    return np.asarray(128 + NEAREST * _means(regions, slope)[regions], np.float32)


def cross_bilateral(depth: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """The depth, smoothed across the blocks' borders but not across the guide's edges."""
    rows, columns = depth.shape
    depths, guides = np.pad(depth, BLOCK, "edge"), np.pad(guide, BLOCK, "edge")
    total, weight = np.zeros_like(depth), np.zeros_like(depth)
    for down, across in np.ndindex(2 * BLOCK + 1, 2 * BLOCK + 1):
        there = np.s_[down : down + rows, across : across + columns]
        apart = ((down - BLOCK) ** 2 + (across - BLOCK) ** 2) / BLOCK**2
        say = np.exp(-0.5 * (apart + np.square((guides[there] - guide) / (2 * EDGE))))
        total += say * depths[there]
        weight += say
    return total / weight


def warp(picture: np.ndarray, depth: np.ndarray, shift: float) -> np.ndarray:
    """Each pixel moved along its row, the nearest by `shift`. Near ones hide far ones; holes are NaN."""
    moves = np.rint(shift * depth / NEAREST).astype(int)
    seen = np.full(picture.shape, np.nan, np.float32)
    for move in sorted(np.unique(moves), key=abs):
        rows, columns = np.nonzero(moves == move)
        inside = (columns + move >= 0) & (columns + move < picture.shape[1])
        seen[rows[inside], columns[inside] + move] = picture[rows[inside], columns[inside]]
    return seen


def _carried_on(view: np.ndarray) -> np.ndarray:
    """Each hole given the last value before it in its row, or else the row's first."""
    known = ~np.isnan(view)
    columns = np.where(known, np.arange(view.shape[1]), known.argmax(axis=1, keepdims=True))
    return np.take_along_axis(view, np.maximum.accumulate(columns, axis=1), axis=1)


def _means(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(groups.ravel(), values.ravel()) / np.bincount(groups.ravel())
