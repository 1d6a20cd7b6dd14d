import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from skimage.draw import polygon2mask

from alveus.imaging.block_depth import (
    EDGE,
    cross_bilateral,
    depth_gradient,
    group_blocks,
    region_depths,
    stereo_views,
    warp,
)

NOISE = np.random.default_rng(0).random((32, 32), np.float32)


def test_a_baseline_of_zero_leaves_the_picture_unchanged():
    np.testing.assert_array_equal(stereo_views(NOISE, 0), [NOISE] * 3)


def test_regions_are_the_parts_of_the_cut_spanning_tree():
    means = NOISE[:6, :7] / 6
    places = np.indices(means.shape).reshape(2, -1).T
    neighbours = np.abs(places[:, None] - places).sum(axis=2) == 1
    tree = minimum_spanning_tree(np.abs(means.reshape(-1, 1) - means.ravel()) * neighbours).toarray()
    count, expected = connected_components(tree * (tree <= EDGE), directed=False)
    found = group_blocks(np.kron(means, np.ones((4, 4))))[::4, ::4].ravel()
    assert count > 3
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)


def test_a_region_lies_at_the_depth_of_its_centre():
    halves = np.kron([[0], [1]], np.ones((100, 200), int))
    np.testing.assert_allclose(region_depths(halves, (1, 0))[[0, -1], 0], [64, 192], atol=1)
    np.testing.assert_allclose(region_depths(halves, (0, 1)), 128, atol=1)


@pytest.mark.parametrize(("turns", "nearer"), [(0, (1, 0)), (1, (0, 1)), (2, (-1, 0))])
def test_a_road_is_nearest_at_its_wide_end(turns, nearer):
    road = polygon2mask((64, 64), [(0, 32), (64, 0), (64, 64)]).astype(float)
    assert depth_gradient(np.rot90(road, turns)) == pytest.approx(nearer, abs=0.15)


def test_without_lines_the_bottom_is_near():
    assert depth_gradient((np.hypot(*np.indices((64, 64)) - 32) < 10).astype(float)) == (1, 0)


def test_depth_is_smoothed_except_across_the_pictures_edges():
    step = np.kron([[0, 1]], np.ones((8, 8))).astype(np.float32)
    np.testing.assert_allclose(cross_bilateral(255 * step, step), 255 * step, atol=0.01)
    assert np.diff(cross_bilateral(255 * step, 0 * step)).max() < 50


def test_near_pixels_move_hide_far_ones_and_leave_holes():
    row, depth = np.arange(6.0)[None], np.array([[0, 0, 255, 0, 0, 0]])
    np.testing.assert_array_equal(warp(row, depth, 2), [[0, 1, np.nan, 3, 2, 5]])
    np.testing.assert_array_equal(warp(row, depth, -2), [[2, 1, np.nan, 3, 4, 5]])


def test_the_views_shift_a_thing_opposite_ways_and_fill_what_it_uncovers():
    picture = np.full((48, 48), 0.2, np.float32)
    picture[36:44, 20:28] = 1
    views = stereo_views(picture, 8)
    assert views.min() == pytest.approx(0.2, abs=1e-4)
    np.testing.assert_array_equal(
        views > 0.6, [np.roll(picture > 0.6, shift, axis=1) for shift in (3, 0, -3)]
    )
