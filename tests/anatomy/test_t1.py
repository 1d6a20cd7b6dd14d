"""Whole preparations. tests/imaging/test_awkward_heads.py has those of odd poses and wrong scans."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from alveus.anatomy.atlas import default_atlas
from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.regions import label_scan, modulated_tissues, region_volumes
from alveus.anatomy.synthetic import phantom
from alveus.anatomy.synthetic_disease import plant_atrophy
from alveus.anatomy.template import mni_grid
from alveus.imaging.read import read_volume
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError
from alveus.views.maps import Map
from alveus.views.triplet import Growth, WarpedTissue


def prepare(folder, scan, **speed):
    write_volume(folder / "scan.nii.gz", scan)
    return prepare_scan(Source(folder / "scan.nii.gz"), Compute(1, **speed))


@pytest.fixture(scope="module")
def truth():
    return phantom(0, spacing=3)


@pytest.fixture(scope="module")
def prepared(truth, tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("head"), truth.t1)


@pytest.mark.parametrize("tissue", ["gm", "wm"])
def test_a_phantoms_tissue_is_found(truth, prepared, tissue):
    true = getattr(truth, tissue)
    assert prepared.measures[f"{tissue}_ml"] == pytest.approx(true.data.sum() * true.voxel_ml, rel=0.1)
    found = prepared.on_scan(tissue).data
    assert 2 * np.minimum(found, true.data).sum() / (found.sum() + true.data.sum()) > 0.8


def test_the_modulated_map_holds_the_gray_matter_on_any_grid(prepared):
    for spacing in (1.5, 4):
        modulated = prepared.in_mni("map", mni_grid(spacing))
        assert modulated.data.sum() * modulated.voxel_ml == pytest.approx(
            prepared.measures["gm_ml"], rel=0.02
        )


def test_warped_gray_matter_times_its_growth_is_the_modulated_map(prepared):
    scan, stack = SimpleNamespace(prepared=prepared, source=Source("")), {"size": (64, 64), "step": 4}
    gm, growth = WarpedTissue(content="gm", **stack).make(scan), Growth(smoothing=0, **stack).make(scan)
    found, expected = gm.data * growth.data, resample(Map().make(scan), Grid.of(gm)).data
    assert found.sum() == pytest.approx(expected.sum(), rel=0.02)
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.95  # they are blurred differently


def test_the_deformation_points_at_the_labels_and_measures_can_be_had_again(prepared):
    atlas = default_atlas()
    labels = label_scan(prepared, atlas)
    for name in ("thalamus_left", "cerebellum_cortex_right"):
        (label,) = (label for label, each in atlas.names.items() if each == name)
        pointed = prepared.deformation(mni_grid()).data[atlas.where(name).data].mean(0)
        assert (
            np.linalg.norm(labels.affine[:3] @ [*np.argwhere(labels.data == label).mean(0), 1] - pointed) < 3
        )
        again = region_volumes(modulated_tissues(prepared), atlas)[f"{name}_ml"]
        assert again == pytest.approx(prepared.measures[f"{name}_ml"], rel=0.002)


def test_dementia_shrinks_the_hippocampus_and_widens_the_ventricle_but_not_the_skull(prepared, tmp_path):
    ill = prepare(tmp_path, phantom(0, spacing=3, severity=1).t1).measures
    change = {name: ill[name] / value for name, value in prepared.measures.items() if value}
    assert change["hippocampus_left_ml"] < 0.9
    assert change["hippocampal_occupancy_right"] < 1
    assert change["lateral_ventricle_right_ml"] > 1.3
    assert change["icv_ml"] == pytest.approx(1, abs=0.01)


def test_preparing_again_gives_the_same(truth, prepared, tmp_path):
    again = prepare(tmp_path, truth.t1, cache=tmp_path)
    assert again.entry.facts == prepared.entry.facts
    np.testing.assert_array_equal(again.volume("map").data, prepared.volume("map").data)


def test_a_header_with_the_wrong_unit_is_refused_for_its_size(truth, tmp_path):
    with pytest.raises(ScanError, match="spans"):
        prepare(tmp_path, Volume(truth.t1.data, np.diag([30.0, 30, 30, 1])))


def test_a_real_brain_measures_alike_with_and_without_its_skull(real_data):
    head, brain = (
        prepare_scan(Source(real_data / f"heads/{name}.nii.gz"), Compute(1))
        for name in ("colin27", "colin27_brain")
    )
    for name in ("wm_ml", "hippocampus_left_ml", "lateral_ventricle_right_ml"):
        assert brain.measures[name] == pytest.approx(head.measures[name], rel=0.05)
    assert 0.9 < brain.measures["gm_ml"] / head.measures["gm_ml"] < 1  # stripping takes some cortex and dura
    assert not head.warnings
    assert "skull has been removed" in brain.warnings[0]


def test_a_real_hippocampus_that_loses_a_tenth_is_measured_so(real_data, tmp_path):
    """The head is not among the atlas's, and the loss is planted in the reference's outline, not ours."""
    head = (Path(__file__).parents[2] / "scripts/held_out.txt").read_text().split()[0]
    scan = read_volume(real_data / f"ixi-t1/scans/{head}_T1.nii.gz")
    labels = read_volume(real_data / f"ixi-t1/reference/{head}_regions.nii.gz")
    (label,) = (label for label, name in default_atlas().names.items() if name == "hippocampus_left")
    smaller = plant_atrophy(scan, labels.holding(np.float32(np.log(0.9)) * (labels.data.round() == label)))
    before, after = (prepare(tmp_path, each).measures for each in (scan, smaller))
    assert 0.87 < after["hippocampus_left_ml"] / before["hippocampus_left_ml"] < 0.93
    assert after["hippocampus_right_ml"] == pytest.approx(before["hippocampus_right_ml"], rel=0.01)
