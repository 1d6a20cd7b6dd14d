from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from alveus.anatomy.atlas import default_atlas
from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.regions import label_scan
from alveus.anatomy.synthetic import synthetic_head
from alveus.explain.case import picture_grid
from alveus.explain.evidence import Evidence, by_region, peak
from alveus.explain.explainers import EXPLAINERS
from alveus.explain.gradients import grad_cam, integrated_gradients, pattern
from alveus.explain.hiding import lime, occlusion
from alveus.explain.mean import mean_evidence, sketch_for
from alveus.explain.parts import regions, superpixels
from alveus.imaging.resample import Grid
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.networks.linear import VoxelLinear
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.views.maps import Map
from alveus.views.measures import Measures
from alveus.views.slices import Slices
from tests.cases import GRID, Weighted, ball, brain, case

LEFT, RIGHT = (-48, -54, 22), (42, 24, 12)


class Small(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.convolution, self.head = nn.Conv3d(1, 4, 3, 2, 1), nn.Linear(4, 2)

    def forward(self, volumes):
        return 50 * self.head(self.convolution(volumes[:, None]).tanh().mean((2, 3, 4)))


class Darkness(nn.Module):
    """The mean over slices of how dark each is, through a layer whose axes are laid out as named."""

    def __init__(self, axes):
        super().__init__()
        self.axes, self.layer = axes, nn.Identity()

    def cam_layers(self):
        return [(self.layer, 0, self.axes)]

    def forward(self, stacks):
        cells = nn.functional.avg_pool2d(stacks.movedim(-1, 1).flatten(0, 1)[:, None], 2)
        tokens = cells.flatten(2).mT
        laid = {"cxy": cells, "xyc": cells.movedim(1, -1), "tc": torch.cat([0 * tokens[:, :1], tokens], 1)}
        dark = -self.layer(laid[self.axes]).reshape(len(stacks), -1).sum(1) / stacks.shape[-1]
        return torch.stack([0 * dark, dark], 1)


def lesioned(networks):
    return case(networks, [brain() * (1 - 0.5 * ball(LEFT))], [brain()])


def stack(plane="axial", axes="cxy"):
    grid = Slices(size=(32, 32), plane=plane, count=11, step=12).grid()
    scan = brain(grid) * (1 - 0.5 * ball(LEFT, grid=grid))
    return case([Darkness(axes)], [scan], [brain(grid)], [grid], by_slice=True)


def gain(found):
    scores = [
        found.evidence(network, [view[None] for view in found.scan])
        - found.evidence(network, [view[None] for view in found.control])
        for network in found.networks
    ]
    return float(torch.cat(scores).mean())


def total(evidence):
    return evidence.in_mni.data.sum() * evidence.in_mni.voxel_ml


def test_the_pattern_is_the_mean_weight_times_the_difference():
    weights = torch.randn(3, *GRID.shape, generator=torch.Generator().manual_seed(0))
    found = lesioned([Weighted(weight) for weight in weights])
    assert_close(pattern(found)[0], weights.mean(0) * (found.scan[0] - found.control[0]))


def test_gradients_and_occlusion_agree_with_captum():
    from captum.attr import FeatureAblation, IntegratedGradients, LayerGradCam

    found = lesioned([network := Small()])
    scan, control = found.scan[0][None], found.control[0][None]

    def score(volumes):
        return found.evidence(network, [volumes])

    path = IntegratedGradients(score).attribute(scan, control, n_steps=20, method="riemann_middle")
    assert_close(integrated_gradients(found)[0], path[0].float(), rtol=1e-3, atol=1e-7)

    labels = regions(found).labels[0]
    ablated = FeatureAblation(score).attribute(scan, control, feature_mask=labels[None])[0]
    sizes = torch.bincount(labels.flatten())[labels]
    assert_close((occlusion(found)[0] * sizes)[labels > 0], ablated[labels > 0], rtol=1e-3, atol=2e-5)

    network.convolution.bias.zero_()  # so that a blank control has no features, as Captum assumes
    cells = LayerGradCam(score, network.convolution).attribute(scan.requires_grad_())
    expected = nn.functional.interpolate(cells, GRID.shape, mode="trilinear") * cells.numel() / scan.numel()
    assert_close(grad_cam(replace(found, control=found.zeros()))[0], expected[0, 0].detach())


def test_folds_that_share_the_path_still_account_for_their_mean_score():
    found = lesioned([Small(seed) for seed in range(5)])
    assert float(integrated_gradients(found)[0].sum()) == pytest.approx(gain(found), rel=0.03)


@pytest.mark.parametrize("name", sorted(set(EXPLAINERS) - {"lime-gray"}))
def test_every_explainer_finds_a_lesion_in_a_stack_and_accounts_for_the_score(name):
    found = stack()
    (evidence,) = EXPLAINERS[name].explain(found)
    assert np.linalg.norm(peak(evidence.in_mni) - LEFT) < 15
    by_atlas = name in ("occlusion", "lime-regions")  # whose regions leave some of the lesion out
    assert (0.3 if by_atlas else 0.85) < total(evidence) / gain(found) < 1.15


@pytest.mark.parametrize(("plane", "axes"), [("coronal", "xyc"), ("sagittal", "tc")])
def test_grad_cam_lands_in_place_from_any_plane_and_layout(plane, axes):
    (evidence,) = EXPLAINERS["grad-cam"].explain(stack(plane, axes))
    assert np.linalg.norm(peak(evidence.in_mni) - LEFT) < 10


def test_evidence_for_the_control_class_is_negative():
    (evidence,) = EXPLAINERS["pattern"].explain(lesioned([Weighted(brain())]))
    assert evidence.in_mni.data.max() <= 0 > total(evidence)


def test_lime_recovers_each_superpixels_effect_on_a_linear_model():
    grid, random = picture_grid((40, 50, 1)), torch.Generator().manual_seed(0)
    scan, control, weight = torch.rand(3, *grid.shape, generator=random)
    found = case([Weighted(weight)] * 5, [scan], [control], [grid], is_picture=True)
    labels = superpixels(found).labels[0].flatten()
    assert 35 <= len(labels.unique()) <= 50
    truth = torch.bincount(labels, (weight * (scan - control)).flatten())
    assert_close(torch.bincount(labels, lime(found)[0].flatten()), truth, rtol=0.03, atol=0.02)


class Rounding(nn.Module):
    """Under autocast its scores are a little too large, and have noise."""

    def __init__(self, network, noise):
        super().__init__()
        self.network, self.noise = network, noise

    def forward(self, volumes):
        exact = self.network(volumes)
        if not torch.is_autocast_enabled("cpu"):
            return exact
        return 1.02 * exact + self.noise * exact.std(dim=0) * torch.randn(exact.shape)


@pytest.mark.parametrize(("noise", "factor"), [(0, 1.02), (0.5, 1)])
def test_lime_takes_bf16_only_where_it_agrees_with_fp32(noise, factor):
    torch.manual_seed(0)
    found = case([Weighted(brain())], [brain() * (1 - 0.5 * ball(LEFT, 40))], [brain()])
    rounding = replace(found, networks=[Rounding(found.networks[0], noise)], allows_bf16=True)
    assert_close(lime(rounding, samples=100)[0], factor * lime(found, samples=100)[0], rtol=1e-3, atol=1e-6)


def test_lime_on_gray_compares_with_the_images_own_mean():
    grid = picture_grid((40, 40, 1))
    scan = 1 - 0.8 * ball((50, 150, 0.5), 20, grid)
    found = case([Weighted(-torch.ones(grid.shape))], [scan], [scan], [grid], is_picture=True)
    (evidence,) = EXPLAINERS["lime-gray"].explain(found)
    on_picture = evidence.on_picture((80, 120))
    assert on_picture[20, 90] > 0.5 * on_picture.max() > 0 > on_picture[60, 30]


@pytest.mark.parametrize("name", ["pattern", "lime"])
def test_views_of_one_modality_add_up_and_a_pet_has_its_own_map(name):
    left, right = (brain() * (1 - 0.5 * ball(place)) for place in (LEFT, RIGHT))
    views = [Map(), Map(content="brain"), Map(pet=True)]
    found = case([Weighted(-1, -2, -1)], [left, left, right], [brain()] * 3, [GRID] * 3, views)
    own, pet = EXPLAINERS[name].explain(found)
    assert (own.pet, pet.pet, set(own.layers)) == (False, True, {"warped", "affine"})
    assert total(own) == pytest.approx(3 * float((brain() - left).sum()), rel=0.1)
    assert peak(own.in_mni)[0] < -30 and peak(pet.in_mni)[0] > 30


def test_regions_are_ranked_by_the_evidence_in_them():
    (evidence,) = Evidence.of(lesioned([]), [ball((-27, -22, -14), 7)])
    ranked = by_region(evidence.in_mni, default_atlas())
    assert "hippocampus_left" in ranked.index[:2]
    assert ranked.loc["hippocampus_right", "log_odds"] == 0
    assert ranked.loc["hippocampus_left", ["x", "y", "z"]].tolist() == pytest.approx([-27, -22, -14], abs=6)


def test_a_mean_by_lime_peaks_where_and_about_as_high_as_one_scans_map():
    """Its peak is the floor of each scan's colours, so it must be on the same scale."""
    found = stack()
    (mean,), (whole,) = (
        mean_evidence([found] * 6, sketch_for("lime", True)[0].shares),
        EXPLAINERS["lime"].explain(found),
    )
    assert np.linalg.norm(peak(mean.in_mni) - LEFT) < 15
    assert 0.5 < mean.strongest / whole.strongest < 1.2


def test_a_model_without_feature_maps_or_gradients_is_refused():
    with pytest.raises(AlveusError, match="no feature map"):
        grad_cam(lesioned([Weighted(1)]))
    blind = Weighted(1)
    blind.register_forward_hook(lambda _, __, logits: logits.detach())
    with pytest.raises(AlveusError, match="--explainer occlusion"):
        pattern(lesioned([blind]))


def test_a_map_on_a_raw_turned_and_shrunken_head_keeps_its_sum_and_its_place(tmp_path):
    head, moved = synthetic_head(0, severity=1, spacing=3), np.diag([0.9, 0.9, 0.9, 1])
    moved[:2, :2], moved[:3, 3] = 0.9 * np.array([[0.94, -0.342], [0.342, 0.94]]), (30, -20, 10)
    write_volume(tmp_path / "head.nii.gz", Volume(head.data, moved @ head.affine))
    prepared = prepare_scan(Source(tmp_path / "head.nii.gz"), Compute(1))
    grid, atlas = prepared.native_grid, default_atlas()
    labels = label_scan(prepared, atlas).data
    numbers = {name: label for label, name in atlas.names.items()}

    def centre(weights):
        return (grid.affine @ [*np.average(np.argwhere(weights), 0, weights[weights != 0]), 1])[:3]

    for name in ("hippocampus_left", "lateral_ventricle_right"):  # one has shrunk, and one has grown
        region = atlas.labels.holding((atlas.labels.data == numbers[name]).astype(np.float32))
        for alignment in ("affine", "warped"):
            evidence = Evidence(False, {alignment: region})
            found = evidence.on_scan(prepared, grid)
            assert found.data.sum() * found.voxel_ml == pytest.approx(total(evidence), rel=0.05)
            assert np.linalg.norm(centre(found.data) - centre(labels == numbers[name])) < 6


@pytest.mark.parametrize("name", ["pattern", "occlusion", "lime", "lime-regions", "lime-gray"])
def test_each_regional_measures_term_is_painted_on_its_own_region(name):
    names = list(default_atlas().names.values())
    network, terms = VoxelLinear([(len(names), 1, 1)], 2), torch.linspace(1, 2, len(names))
    terms[names.index("hippocampus_left")] = -3
    network.parts[0].weight[1] = terms[:, None, None]
    scan = torch.ones(len(names), 1, 1)
    scan[5], terms[5] = torch.nan, 0  # a measure that is unknown
    found = case([network], [scan], [torch.zeros_like(scan)], [Grid(scan.shape, np.eye(4))], [Measures()])
    (evidence,) = EXPLAINERS[name].explain(found)
    painted = by_region(evidence.in_mni, default_atlas())[evidence.ranked_by]
    np.testing.assert_allclose(painted[names], terms, atol=0.06 if "lime" in name else 1e-3)
