import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import map_coordinates

import alveus
from alveus.anatomy.synthetic import phantom, synthetic_gray_matter, synthetic_pet
from alveus.anatomy.template import mni_grid, template
from alveus.imaging.filters import blur
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.runtime.errors import AlveusError

ON_SCAN = ["desc-brain_mask", "label-GM_probseg", "label-WM_probseg", "label-CSF_probseg", "dseg"]


@pytest.fixture(scope="module")
def head():
    return phantom(0, spacing=3)


@pytest.fixture(scope="module")
def pair(head, tmp_path_factory):
    """A T1 stored back to front with its axes swapped, its PET, and a file that is no image."""
    folder = tmp_path_factory.mktemp("pair")
    stored = nibabel.Nifti1Image(head.t1.data, head.t1.affine).as_reoriented([[2, -1], [0, -1], [1, 1]])
    stored.to_filename(folder / "é head.nii.gz")
    write_volume(folder / "pet.nii.gz", synthetic_pet(0, spacing=3))
    (folder / "broken.nii").write_text("no image")
    (folder / "cohort.tsv").write_text(
        "path\tpet\tsubject\né head.nii.gz\tpet.nii.gz\t<b>1\nbroken.nii\t\t=2\n", encoding="utf-8"
    )
    return alveus.prepare(folder / "cohort.tsv", folder / "out", jobs=1)


def load(result, ending):
    return nibabel.load(result.folder / "é head" / f"é head_{ending}.nii.gz")


def upright(result, ending):
    return nibabel.as_closest_canonical(load(result, ending)).get_fdata()


def write_maps(folder, names):
    for seed, name in enumerate(names):
        write_volume(folder / name, synthetic_gray_matter(seed, spacing=4))
    return [folder / name for name in names]


def test_a_bad_scan_is_listed_with_its_cause_and_the_rest_go_on(pair):
    table = pd.read_csv(pair.folder / "volumes.tsv", sep="\t")
    assert list(table.columns[:8]) == "path status message quality icv_ml gm_ml wm_ml csf_ml".split()  # noqa: SIM905
    assert table.status[0] != table.status[1] == "failed"
    assert table.icv_ml[0] > 0 and np.isnan(table.icv_ml[1])
    assert list(pair.failed.path) == ["broken.nii"] and "broken.nii" in pair.failed.reason.iloc[0]


def test_native_maps_lie_on_the_files_own_grid_and_match_the_true_tissue(pair, head):
    scan = nibabel.load(pair.folder.parent / "é head.nii.gz")
    for ending in ON_SCAN:
        assert load(pair, ending).shape == scan.shape
        assert np.allclose(load(pair, ending).affine, scan.affine)
    found, true = upright(pair, "label-WM_probseg") > 0.5, head.wm.data > 0.5
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.85


def test_the_maps_hold_the_volumes_that_the_table_gives(pair):
    row = pair.volumes.iloc[0]
    assert upright(pair, "label-GM_probseg").sum() * 0.027 == pytest.approx(row.gm_ml, rel=0.01)
    mask, csf = (upright(pair, ending).sum() * 0.027 for ending in ("desc-brain_mask", "label-CSF_probseg"))
    assert mask == pytest.approx(row.gm_ml + row.wm_ml + csf, rel=0.02)
    assert row.icv_ml == pytest.approx(row.gm_ml + row.wm_ml + row.csf_ml)
    assert row.csf_ml >= csf  # the table also counts the CSF between the mask and the skull
    modulated = load(pair, "space-MNI_label-GM_desc-modulated_probseg")
    assert modulated.shape == (113, 137, 113)
    assert modulated.get_fdata().sum() * 1.5**3 / 1000 == pytest.approx(row.gm_ml, rel=0.03)


def test_the_deformation_gives_the_scans_position_for_each_template_voxel(pair, head):
    inside = template().gm.data > 0.8
    places = load(pair, "desc-deformation_xfm").get_fdata()[inside][::50, 0]
    voxels = nibabel.affines.apply_affine(np.linalg.inv(head.t1.affine), places).T
    true = np.stack([map_coordinates(axis, voxels, order=1) for axis in head.in_mni], 1)
    asked = nibabel.affines.apply_affine(mni_grid().affine, np.argwhere(inside)[::50])
    assert np.linalg.norm(true - asked, axis=1).mean() < 2.5


def test_a_left_region_is_labelled_on_the_left(pair, head):
    names = pd.read_csv(pair.folder / "dseg.tsv", sep="\t", index_col="name")["index"]
    x, y, z = head.in_mni[:, upright(pair, "dseg") == names["hippocampus_left"]].mean(1)
    assert (x, y, z) == pytest.approx((-26, -21, -14), abs=5)


def test_a_paired_pet_follows_its_t1_into_mni_space(pair):
    suvr = load(pair, "space-MNI_desc-suvr_pet").get_fdata()
    assert suvr[template().gm.data > 0.9].mean() > 1.8 * suvr[template().wm.data > 0.95].mean()
    assert pair.volumes.pons_suvr[0] == pytest.approx(1)


def test_the_page_shows_the_failure_first_and_a_picture_of_each_image(pair):
    page = (pair.folder / "report.html").read_text(encoding="utf-8")
    assert page.index("broken.nii") < page.index("é head")
    assert page.count("data:image/jpeg") == 2


def test_another_atlas_gives_its_own_regions(tmp_path):
    (scan,) = write_maps(tmp_path, ["map.nii.gz"])
    mask = template(3).mask
    left = np.arange(len(mask.data))[:, None, None] < len(mask.data) // 2
    write_volume(
        tmp_path / "halves.nii.gz", mask.holding(((blur(mask, 3).data > 0.15) * (2 - left)).astype(np.uint8))
    )
    (tmp_path / "halves.tsv").write_text("index\tname\n1\tleft\n2\tright\n")
    row = alveus.prepare(
        scan, tmp_path / "out", atlas=tmp_path / "halves.nii.gz", modality="GM"
    ).volumes.iloc[0]
    assert row.left_ml + row.right_ml == pytest.approx(row.gm_ml, rel=0.02)
    assert "hippocampus_left_ml" not in row


def test_files_of_one_name_stay_apart_and_a_second_run_ignores_the_first_runs_maps(tmp_path):
    write_maps(tmp_path, ["CN/mwp1a.nii.gz", "AD/mwp1a.nii.gz"])
    first, second = (alveus.prepare(tmp_path, tmp_path / "out").volumes for _ in range(2))
    assert list(first.folder) == list(second.folder) == ["mwp1a", "mwp1a_2"]
    assert first.gm_ml[0] != first.gm_ml[1]


def test_a_scan_unlike_its_cohort_is_marked(tmp_path):
    files = write_maps(tmp_path, [f"{index}.nii.gz" for index in range(8)])
    odd = synthetic_gray_matter(9, spacing=4)
    odd.data[:14, 10:30, 20:] *= 0.3
    write_volume(files[3], Volume(odd.data, odd.affine))
    table = alveus.prepare(files, tmp_path / "out", modality="GM").volumes
    assert list(table.index[table.outlier != ""]) == [3]


@pytest.mark.parametrize("mistake", [{"reference": "liver"}, {"atlas": "absent.nii"}])
def test_a_bad_option_is_refused_before_any_output(tmp_path, mistake):
    with pytest.raises(AlveusError, match=f"--{next(iter(mistake))}"):
        alveus.prepare(write_maps(tmp_path, ["map.nii.gz"]), tmp_path / "out", modality="GM", **mistake)
    assert not (tmp_path / "out").exists()
