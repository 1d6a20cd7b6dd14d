import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from alveus.imaging.fields import gradient, lattice, regrid, sample
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, coarsen, crop, resample, subdivide
from alveus.imaging.volume import Volume


def noise(seed=0, shape=(14, 11, 9), spacing=(1.0, 1.5, 2.0)):
    return Volume(np.random.default_rng(seed).random(shape, np.float32), np.diag([*spacing, 1]))


def test_blur_matches_scipy_away_from_the_edges():
    volume = noise(shape=(30, 24, 20))
    expected = ndimage.gaussian_filter(volume.data, 2 / volume.spacing)
    middle = (slice(8, -8),) * 3
    np.testing.assert_allclose(blur(volume, 2).data[middle], expected[middle], atol=1e-3)


@pytest.mark.parametrize("degrees", [(0, 0, 0), (0, 0, 90), (10, -20, 5)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("nearest", [False, True])
def test_resampling_matches_scipy(degrees, order, nearest):
    volume = noise()
    volume = volume.holding(np.asarray(volume.data, order=order))
    affine = np.eye(4)
    affine[:3] = np.c_[
        0.7 * Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), [6.13, 4.21, 5.37]
    ]
    found = resample(volume, Grid((5, 6, 7), affine), nearest=nearest).data
    to_index = np.linalg.inv(volume.affine) @ affine
    expected = ndimage.affine_transform(volume.data, to_index, output_shape=(5, 6, 7), order=1 - nearest)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_crop_goes_back_in_its_place_with_zeros_around_it():
    volume, box = noise(), np.s_[2:9, 1:5, 3:8]
    expected = np.zeros_like(volume.data)
    expected[box] = volume.data[box]
    np.testing.assert_array_equal(resample(crop(volume, box), Grid.of(volume)).data, expected)


def test_coarsening_keeps_the_amount_and_does_not_alias():
    stripes = Volume(np.indices((60, 12, 12))[0].astype(np.float32) % 2, np.eye(4))
    coarse = coarsen(stripes, 3)
    assert coarse.data.sum() * coarse.voxel_ml == pytest.approx(
        stripes.data.sum() * stripes.voxel_ml, rel=0.01
    )
    assert np.ptp(coarse.data[2:-2]) < 0.02


@pytest.mark.parametrize("on_cpu", [True, False])
@pytest.mark.parametrize("nearest", [False, True])
@pytest.mark.parametrize(("outside", "mode"), [("border", "nearest"), ("zeros", "grid-constant")])
@pytest.mark.parametrize("shape", [(14, 11, 9), (5, 1, 2)])
def test_sampling_matches_scipy_within_and_beyond_the_edges(
    on_cpu, nearest, outside, mode, shape, monkeypatch
):
    monkeypatch.setattr(torch.Tensor, "is_cpu", on_cpu)  # if not, it takes a GPU's path
    image = torch.from_numpy(noise(shape=shape).data)
    points = np.random.default_rng(0).uniform(-2, np.add(shape, 1), (3001, 3)).astype(np.float32).T
    points[:, :3] = np.transpose([(0, 0, 0), np.subtract(shape, 1), shape])
    found = sample(torch.stack([image, -image]), torch.from_numpy(points), nearest=nearest, outside=outside)
    expected = ndimage.map_coordinates(image.numpy(), points, order=1 - nearest, mode=mode)
    np.testing.assert_allclose(found, [expected, -expected], atol=1e-5)


def test_points_that_are_nowhere_are_outside():
    points = torch.tensor([np.nan, np.inf, -np.inf, 1e30, -1e30]).expand(3, -1)
    assert sample(torch.ones(4, 5, 6), points).tolist() == [1] * 5
    assert sample(torch.ones(4, 5, 6), points, outside="zeros").tolist() == [0] * 5


def test_a_linear_field_is_exact_between_its_nodes_and_has_its_slope():
    grid = Grid.of(noise())
    nodes = grid.spanned(5)
    places = regrid(lattice(nodes.affine, nodes.shape), nodes.affine, grid)
    torch.testing.assert_close(places, lattice(grid.affine, grid.shape), atol=1e-4, rtol=0)
    np.testing.assert_allclose(gradient(places)[..., 5, 5, 5], grid.affine[:3, :3], atol=1e-4)


def test_subdividing_agrees_with_scipys_cubic_splines_away_from_the_ends():
    from scipy.ndimage import map_coordinates

    volume = Volume(np.random.default_rng(0).random((16, 15, 14), np.float32), np.diag([2, -1.1, 2.8, 1]))
    fine = subdivide(volume, 1)
    assert fine.data.shape == (32, 15, 42)
    to_index = np.linalg.inv(volume.affine) @ fine.affine
    places = (
        np.tensordot(to_index[:3, :3], np.indices(fine.data.shape), 1) + to_index[:3, 3, None, None, None]
    )
    inner = np.s_[11:-11, :, 16:-16]
    np.testing.assert_allclose(fine.data[inner], map_coordinates(volume.data, places)[inner], atol=2e-3)
