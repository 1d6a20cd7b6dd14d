import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from alveus.anatomy.pet_alignment import align_with_t1, align_with_template, average_frames
from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.synthetic import phantom, synthetic_pet
from alveus.anatomy.synthetic_disease import simulate_pet
from alveus.anatomy.template import mni_grid, template
from alveus.imaging.read import read_volume
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError
from tests.scans import prepared, shifted

SCANNER = Grid((72, 76, 56), np.array([[3.2, 0, 0, -115], [0, 3.2, 0, -135], [0, 0, 4, -105], [0, 0, 0, 1]]))
CORNERS = np.array(np.meshgrid((-50, 50), (-75, 40), (-30, 55), 1)).reshape(4, -1)  # at the brain's edge


@pytest.fixture(scope="module")
def pet():
    return synthetic_pet(4, severity=1, spacing=3, space="MNI")


def motion(seed, millimetres=15, degrees=15):
    axis, direction = (v / np.linalg.norm(v) for v in np.random.default_rng(seed).normal(size=(2, 3)))
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    transform[:3, 3] = millimetres * direction
    return transform


def moved(volume, transform):
    return resample(volume, SCANNER, transform=np.linalg.inv(transform))


def worst_error(found, true):
    return np.linalg.norm((found - true) @ CORNERS, axis=0).max()


def correlation(first, second):
    inside = template(3).mask.data > 0.5
    return np.corrcoef(*(resample(volume, mni_grid(3)).data[inside] for volume in (first, second)))[0, 1]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_known_misalignment_with_the_template_is_recovered(pet, seed):
    assert worst_error(align_with_template(moved(pet, motion(seed))).transform, motion(seed)) < 1.5


def test_a_known_misalignment_with_a_t1_is_recovered_from_a_rough_start():
    head = phantom(4, severity=1, spacing=3)
    places = np.tensordot(head.gm.affine[:3], [*np.indices(head.gm.data.shape), 0 * head.gm.data + 1], 1)
    brain = head.gm.data > 0.5
    t1_from_mni = np.eye(4)
    t1_from_mni[:3] = np.linalg.lstsq(np.c_[head.in_mni[:, brain].T, brain[brain]], places[:, brain].T)[0].T
    scan = moved(simulate_pet(head.gm, head.wm, head.csf, noise=0.1), motion(2))
    rough = motion(3, 4, 4) @ motion(2) @ t1_from_mni
    assert worst_error(align_with_t1(scan, rough, head.gm, head.wm, t1_from_mni).transform, motion(2)) < 0.5


def test_frames_that_moved_average_to_the_first_and_empty_ones_are_left_out(pet):
    still = moved(pet, np.eye(4))
    frames = [still.holding(0 * still.data), still, moved(pet, motion(0, 6, 5)), moved(pet, motion(1, 8, 3))]
    mean = average_frames(frames)
    assert correlation(still.holding(sum(frame.data for frame in frames)), still) < 0.95
    assert correlation(mean, still) > 0.995
    assert mean.data.sum() == pytest.approx(still.data.sum(), rel=0.01)
    assert "3 of its 4 frames" in mean.warnings[0]


def test_a_head_that_faces_backwards_far_from_the_origin_is_found_and_its_sides_are_doubted(pet, tmp_path):
    backwards = shifted(Volume(pet.data, np.diag([-1, -1, 1, 1]) @ pet.affine), (200, -300, 900))
    found = prepared(tmp_path, backwards, "FDG")
    assert correlation(found.in_mni("map", mni_grid(3)), pet) > 0.98
    assert "left and right are unverified" in " ".join(found.warnings)


def test_the_brain_is_found_above_a_hotter_heart(pet):
    tall = Grid((60, 64, 130), np.array([[4, 0, 0, -120], [0, 4, 0, -140], [0, 0, 4, -400], [0, 0, 0, 1.0]]))
    body = resample(pet, tall)
    body.data[10:50, 16:48, :70] = 0.1 * pet.data.max()
    body.data[22:40, 24:42, 20:38] = 3 * pet.data.max()
    assert worst_error(align_with_template(body).transform, np.eye(4)) < 1.5


def test_suvr_does_not_depend_on_the_dose(pet, tmp_path):
    low, high = (prepared(tmp_path, pet.holding(pet.data * dose), "FDG", "MNI") for dose in (1e-6, 30))
    assert low.measures == pytest.approx(high.measures, rel=1e-4)


@pytest.mark.parametrize(
    ("reference", "centre", "radii"),
    [("pons", (0, -26, -33), (24, 24, 26)), ("cerebellum", (0, -60, -40), (64, 42, 42))],
)
def test_doubling_the_reference_region_halves_the_suvr_of_the_cortex(pet, tmp_path, reference, centre, radii):
    places = np.moveaxis(np.indices(pet.data.shape), 0, -1) * 3 + pet.affine[:3, 3]
    region = np.linalg.norm((places - centre) / radii, np.inf, axis=-1) < 1  # a box that holds it
    plain, hot = (
        prepared(tmp_path, pet.holding(pet.data * gain), "FDG", "MNI", reference=reference).measures
        for gain in (1, 1 + region.astype(np.float32))
    )
    assert hot["precuneus_left_suvr"] / plain["precuneus_left_suvr"] == pytest.approx(0.5, abs=0.02)


def test_uptake_lost_on_the_left_is_measured_on_the_left(pet, tmp_path):
    left = np.arange(len(pet.data))[:, None, None] < len(pet.data) / 2 - 1
    found = prepared(tmp_path, pet.holding(np.where(left, 0.8 * pet.data, pet.data)), "FDG", "MNI").measures
    assert found["hippocampus_left_suvr"] / found["hippocampus_right_suvr"] == pytest.approx(0.8, abs=0.06)


def test_a_reference_region_out_of_view_is_refused_with_the_remedy(pet, tmp_path):
    upper = shifted(Volume(pet.data[:, :, 13:], pet.affine), (0, 0, 39))
    with pytest.raises(ScanError, match="--reference brain"):
        prepared(tmp_path, upper, "FDG", "MNI", reference="cerebellum")


def test_real_pet_is_realigned_within_a_millimetre_and_a_half(real_data):
    scan = read_volume(real_data / "cdi-fdg-pet/scans/p001.nii.gz", "FDG")
    unmoved, found = (align_with_template(each).transform for each in (scan, moved(scan, motion(5))))
    assert worst_error(found, motion(5) @ unmoved) < 1.5


@pytest.mark.parametrize(
    "path", ["ixi-t1/scans/IXI012-HH-1211_T1.nii.gz", "heads/colin27_brain.nii.gz", "formats/dicom/pet"]
)
def test_a_real_t1_or_limb_given_as_brain_pet_fails(real_data, path):
    with pytest.raises(ScanError, match="--modality T1"):
        prepare_scan(Source(real_data / path, "FDG"), Compute(1))
