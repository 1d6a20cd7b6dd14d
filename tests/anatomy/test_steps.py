"""Each step of a T1's preparation, against an answer that is known."""

import numpy as np
import pytest
import torch

from alveus.anatomy.align import about, align, turn
from alveus.anatomy.deformation import invert, jacobian, modulate, pull, push
from alveus.anatomy.denoise import denoise, noise_level
from alveus.anatomy.registration import survey
from alveus.anatomy.skull import beyond_mask_ml
from alveus.anatomy.template import BRAIN_CENTRE, mni_grid, template
from alveus.anatomy.tissue import TEMPLATE_LEVELS, Levels, tissue_shares
from alveus.anatomy.warp import find_warp
from alveus.imaging.fields import lattice
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume


def places(grid):
    return lattice(grid.affine, grid.shape).numpy()


def swelling(times, width_mm=30):
    """A warp that stretches the ventricles' centre by this factor along each axis."""
    offsets = places(mni_grid(3)) - np.array([0, -12, 18], np.float32)[:, None, None, None]
    return Volume((times - 1) * offsets * np.exp(-(offsets**2).sum(0) / width_mm**2 / 2), mni_grid(3).affine)


def test_the_template_lies_on_cat12s_grid_and_its_tissues_fill_its_mask():
    standard = template()
    assert standard.t1.data.shape == (113, 137, 113)
    assert standard.t1.affine[:3, 3].tolist() == [-84, -120, -72]
    np.testing.assert_allclose(
        standard.gm.data + standard.wm.data + standard.csf.data, standard.mask.data, atol=1e-4
    )


@pytest.mark.parametrize("rigid", [True, False])
def test_alignment_recovers_a_known_transform(rigid):
    standard = template(3)
    truth = turn([0.3, -0.1, 0.2], [10, 0, -20]) @ about(
        np.diag([1, 1, 1] if rigid else [0.9, 0.95, 0.85]), [0] * 3
    )
    moved = Volume(700 * standard.t1.data + 40, truth @ standard.t1.affine)
    found = align(standard.t1, moved, np.eye(4), standard.mask, rigid=rigid)
    assert np.abs((found.transform - truth) * [80, 80, 80, 1]).max() < 1


def test_denoising_halves_the_noise_and_keeps_an_edge():
    clean = (torch.arange(30.0) >= 15).float()[:, None, None].expand(30, 20, 20)
    noisy = clean + 0.05 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    sigma = noise_level(noisy, lattice(np.eye(4), (12, 18, 18)).view(3, -1) + 1)
    assert sigma == pytest.approx(0.05, rel=0.1)
    error = denoise(noisy, sigma) - clean
    assert error.std() < 0.025
    assert error.mean((1, 2)).abs().max() < 0.01


def test_a_planted_shading_is_found():
    brain = template(3).t1
    x, y, z = places(Grid.of(brain))
    shading = np.exp(x / 400 - ((y + 20) / 200) ** 2 + 0.1 * np.sin(z / 40))
    plain, shaded = (survey("scan", brain.holding(brain.data * each), np.eye(4)) for each in (1, shading))
    found = shaded.bias.on(Grid.of(brain)) / plain.bias.on(Grid.of(brain))
    assert np.abs(found / shading - 1)[template(3).wm.data > 0.5].mean() < 0.01


def test_csf_mixed_with_white_matter_is_gray_only_where_gray_can_be():
    levels, image = Levels(0.2, 0.6, 1.0), torch.tensor([0.2, 0.6, 1.0, 0.4])
    gm, wm = tissue_shares(image, levels, torch.ones(4))
    np.testing.assert_allclose([gm, wm], [[0, 1, 0, 0.5], [0, 0, 1, 0]], atol=0.03)
    gm, wm = tissue_shares(image, levels, torch.zeros(4))
    np.testing.assert_allclose([gm, wm], [[0, 0, 0, 0], [0, 0.5, 1, 0.25]], atol=0.03)


def test_a_warp_and_its_inverse_cancel_and_modulation_keeps_the_volume():
    warp, gm, to_scan = swelling(2), blur(template(3).gm, 3), about(0.9 * np.eye(3), BRAIN_CENTRE)
    own = push(gm, invert(warp), to_scan, mni_grid(3))
    assert np.abs(pull(own, warp, to_scan, mni_grid(3)).data - gm.data).mean() < 0.01
    (modulated,) = modulate([own], warp, to_scan)
    assert modulated.data.sum() * modulated.voxel_ml == pytest.approx(own.data.sum() * own.voxel_ml, rel=0.01)


def test_the_warp_follows_ventricles_of_over_three_times_the_size_and_does_not_fold():
    standard, truth = template(3), swelling(1.9)
    scan = push(standard.t1, invert(truth), np.eye(4), mni_grid(3))
    found = find_warp(scan, TEMPLATE_LEVELS, np.eye(4), torch.device("cpu"))
    ventricles = (
        (standard.csf.data > 0.7) & (blur(standard.mask, 10).data > 0.99) & (places(mni_grid(3))[2] > 5)
    )
    growth, true_growth = (jacobian(torch.from_numpy(warp.data), 3).numpy() for warp in (found, truth))
    assert true_growth[ventricles].mean() > 3
    assert growth[ventricles].mean() == pytest.approx(true_growth[ventricles].mean(), rel=0.15)
    assert growth.min() > 0


def ball(brain_mm, csf, bone, ends_mm):
    """A round head whose skull begins 62 mm from its centre; its mask; and its tissues' intensities."""
    grid = Grid((80, 80, 80), np.diag([2.0, 2, 2, 1]))
    radius = np.linalg.norm(places(grid) - 79, axis=0)
    edges = np.add.outer([brain_mm, 62, *ends_mm], [-0.5, 0.5]).ravel()
    layers = np.interp(radius, edges, [0.7, csf, csf, bone, bone, 1, 1, 0])
    head = Volume(layers.astype(np.float32), grid.affine)
    return head, resample(head.holding(radius < brain_mm + 1), grid), Levels(csf, 0.7, 1)


@pytest.mark.parametrize("brain_mm", [60, 57])
@pytest.mark.parametrize(
    "layers",
    [(0.3, 0.05, [68, 200]), (0.3, 0.15, [65, 69]), (0.15, 0.03, [68, 200])],
    ids=["thick", "thin, with darker air in reach", "dark CSF"],
)
def test_the_skull_is_found_wherever_the_brain_ends(brain_mm, layers):
    head, mask, levels = ball(brain_mm, *layers)
    total = mask.data.sum() * mask.voxel_ml + beyond_mask_ml(head, mask, levels)
    assert total == pytest.approx(4 / 3 * np.pi * 6.2**3, rel=0.04)


def test_a_sequence_with_bright_csf_and_bone_finds_the_skull_to_about_half_a_voxel():
    head, mask, levels = ball(57, 0.5, 0.25, [68, 200])
    total = mask.data.sum() * mask.voxel_ml + beyond_mask_ml(head, mask, levels)
    assert 10 * np.cbrt(total * 3 / 4 / np.pi) == pytest.approx(62, abs=1)


def test_bone_as_bright_as_csf_is_not_made_up():
    assert beyond_mask_ml(*ball(58, 0.3, 0.3, [68, 200])) is None


def test_the_jacobian_is_the_determinant_of_numpys_gradients():
    field = np.random.default_rng(0).normal(size=(3, 7, 6, 5)).astype(np.float32)
    slopes = np.moveaxis(np.gradient(field, 2.5, axis=(1, 2, 3)), (0, 1), (-1, -2))
    slopes[[0, -1], ..., 0] = slopes[:, [0, -1], ..., 1] = slopes[:, :, [0, -1], :, 2] = 0
    np.testing.assert_allclose(
        jacobian(torch.from_numpy(field), 2.5), np.linalg.det(np.eye(3) + slopes), atol=1e-5
    )
