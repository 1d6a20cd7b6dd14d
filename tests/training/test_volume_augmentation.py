"""Against scipy and TorchIO, which define these transforms."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn.functional import pad
from torch.testing import assert_close

from alveus.training.moving_cpu import resampled
from alveus.training.volume_augmentation import INTENSITY, SPATIAL, VolumeAugmentation
from alveus.training.volume_transforms import add_ghosts, add_motion, blur, move, rotations, sampled

SPACING = (2.0, 3.0, 2.5)
STILL = torch.eye(4)[None, :3]


@pytest.fixture
def volume():
    """A smooth blob that ends well inside the box, (1, X, Y, Z)."""
    torch.manual_seed(0)
    return torch.tensor(ndimage.gaussian_filter(pad(torch.rand(8, 6, 9), [7] * 6).numpy(), 1.0))[None]


@pytest.fixture
def torchio():
    return pytest.importorskip("torchio")


def by_torchio(torchio, transform, volume):
    return transform(torchio.ScalarImage(tensor=volume, affine=np.diag([*SPACING, 1]))).data


def test_an_affine_agrees_with_scipy(volume):
    degrees, shift = torch.tensor([[8.0, -5, 10]]), torch.tensor([[1.0, -2, 3]])
    turn = Rotation.from_euler("xyz", degrees[0], degrees=True).as_matrix()
    matrix, middle = turn * SPACING / np.c_[list(SPACING)], (np.array(volume.shape[1:]) - 1) / 2
    offset = middle - matrix @ middle + shift[0].numpy() / SPACING
    expected = ndimage.affine_transform(volume[0], matrix, offset, order=1, mode="grid-constant")
    moved = move(volume, SPACING, torch.cat([rotations(degrees), shift[..., None]], dim=2))
    assert_close(moved[0], torch.tensor(expected))


@pytest.mark.parametrize("shifted", [False, True])
def test_the_cpus_resampling_is_that_of_other_devices_also_far_outside(shifted):
    torch.manual_seed(0)
    volumes, to_index = (
        torch.randn(3, 5, 6, 7),
        STILL + torch.randn(3, 3, 4) * torch.tensor([0.3, 0.3, 0.3, 2]),
    )
    shifts = 3 * torch.randn(3, 3, 5, 6, 7) if shifted else None
    assert_close(resampled(volumes, to_index, shifts), sampled(volumes, to_index, shifts))


def test_an_elastic_deformation_agrees_with_torchio(volume, torchio):
    controls = pad(torch.empty(1, 3, 3, 3, 3).uniform_(-4, 4), [2] * 6)
    in_lps = controls[0].flip(1, 2).movedim(0, -1).numpy() * [-1, -1, 1]
    expected = by_torchio(torchio, torchio.ElasticDeformation(in_lps, (4, 4, 4)), volume)
    assert (expected - volume).abs().max() > 0.05
    assert_close(move(volume, SPACING, STILL, controls), expected, atol=0.01, rtol=0)


def test_blur_agrees_with_scipy(volume):
    sigmas = torch.tensor([[2.0, 0.0, 1.5]])
    expected = ndimage.gaussian_filter(volume[0], sigmas[0].numpy() / SPACING)
    assert_close(blur(volume, SPACING, sigmas)[0], torch.tensor(expected), atol=1e-3, rtol=0)


def test_each_volumes_ghosts_agree_with_torchio(volume, torchio):
    drawn = [(0, 4, 0.5), (2, 7, 1.0), (1, 5, 0.8), (0, 11, 0.7)]
    ours = add_ghosts(volume.expand(4, -1, -1, -1), *map(torch.tensor, zip(*drawn, strict=True)))
    theirs = [
        by_torchio(torchio, torchio.Ghosting(count, axis, by, None), volume) for axis, count, by in drawn
    ]
    assert_close(ours, torch.cat(theirs))


@pytest.mark.parametrize("times", [(0.3, 0.7), (0.2, 0.45), (0.55, 0.8)])
def test_motion_agrees_with_torchio(volume, torchio, times):
    shifts = np.array([[0, 0, 3.0], [0, 0, -4]])
    expected = by_torchio(
        torchio, torchio.Motion(np.zeros((2, 3)), shifts, np.array(times), "linear"), volume
    )
    poses = STILL.repeat(2, 1, 1)
    poses[:, :, 3] = torch.tensor(shifts)
    assert_close(add_motion(volume, SPACING, poses[None], torch.tensor([times])), expected, atol=1e-4, rtol=0)


def test_each_volume_gets_one_kind_of_each_group_or_each_kind_by_itself():
    torch.manual_seed(0)
    for group in (SPATIAL, INTENSITY):
        one, each = (
            VolumeAugmentation(SPATIAL + INTENSITY, SPACING, by).draw(group, 4000) for by in (False, True)
        )
        assert (one.sum(0) == 1).all() and {0, 1, 2} <= set(each.sum(0).tolist())
        for drawn in (one, each):
            assert_close(drawn.float().mean(1), torch.full((len(group),), 1 / len(group)), atol=0.03, rtol=0)


def test_a_flip_mirrors_about_half_of_the_volumes_left_to_right(volume):
    (flipped,) = VolumeAugmentation(("flip",), SPACING)([volume.expand(40, -1, -1, -1)])
    same, mirrored = ((flipped - each).abs().amax((1, 2, 3)) < 1e-5 for each in (volume, volume.flip(1)))
    assert (same ^ mirrored).all() and 10 < mirrored.sum() < 30


@pytest.mark.parametrize("kind", [*SPATIAL[1:], *INTENSITY, "none"])
def test_a_kind_changes_each_volume_in_its_own_way_and_leaves_the_input_alone(volume, kind):
    batch = volume.repeat(2, 1, 1, 1)
    (changed,) = VolumeAugmentation((kind,), SPACING)([batch])
    assert (batch == volume).all() and changed.shape == batch.shape
    assert torch.allclose(changed[0], changed[1], atol=1e-4) == (kind == "none")
