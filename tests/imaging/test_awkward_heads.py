"""A head gives the same volumes however it was stored. Faults are combined, as preparing takes seconds."""

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.synthetic import synthetic_head, synthetic_pet
from alveus.imaging.formats import UNVERIFIED_SIDES
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError

MEASURES = ("icv_ml", "gm_ml", "wm_ml")


def prepare(folder, image):
    nibabel.save(image, folder / "scan.hdr")
    return prepare_scan(Source(folder / "scan.hdr"), Compute(1))


def volumes(prepared):
    return [prepared.measures[name] for name in MEASURES]


def stored_as(image, axes):
    orientations = nibabel.orientations
    turn = orientations.ornt_transform(nibabel.io_orientation(image.affine), orientations.axcodes2ornt(axes))
    return image.as_reoriented(turn)


@pytest.fixture(scope="module")
def head():
    scan = synthetic_head(0, severity=False, spacing=3)
    return nibabel.Nifti1Pair(scan.data, scan.affine)


@pytest.fixture(scope="module")
def plain(head, tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("plain"), head)


def test_axis_order_tilt_shear_origin_and_unit_make_no_difference(head, plain, tmp_path):
    turned = stored_as(head, "PIR")
    tilt = Rotation.from_euler("x", 30, degrees=True).as_matrix() @ [[1, 0.05, 0], [0, 1, 0], [0, 0, 1]]
    affine = nibabel.affines.from_matvec(tilt, [400, -300, 900]) @ turned.affine
    found = prepare(tmp_path, nibabel.Nifti1Pair(turned.get_fdata(dtype=np.float32) * 1e-5, affine))
    assert volumes(found) == pytest.approx(volumes(plain), rel=0.02)


def test_analyze_stored_as_oasis_does_is_turned_upright_and_its_sides_are_doubted(head, plain, tmp_path):
    turned = stored_as(head, "ASL")
    image = nibabel.AnalyzeImage(turned.get_fdata(dtype=np.float32), None)
    image.header.set_zooms(turned.header.get_zooms())
    found = prepare(tmp_path, image)
    assert volumes(found) == pytest.approx(volumes(plain), rel=0.02)
    assert UNVERIFIED_SIDES in found.warnings


def test_a_stripped_brain_on_a_nan_background_works(head, plain, tmp_path):
    data = np.where(plain.on_scan("mask").data > 0.5, head.get_fdata(dtype=np.float32), np.nan)
    assert volumes(prepare(tmp_path, nibabel.Nifti1Pair(data, head.affine))) == pytest.approx(
        volumes(plain), rel=0.1
    )


def test_a_head_with_no_face_and_a_long_neck_works(head, plain, tmp_path):
    upright = stored_as(head, "RAS")
    data = upright.get_fdata(dtype=np.float32).copy()
    brain = stored_as(
        nibabel.Nifti1Pair(plain.on_scan("mask").data.astype("f4"), head.affine), "RAS"
    ).get_fdata()
    front = int(0.75 * data.shape[1])
    data[:, front:, : np.argwhere(brain[:, front:] > 0.5)[:, 2].min() - 2] = 0
    data = np.pad(data, [(0, 0), (0, 0), (40, 0)], mode="edge")
    found = prepare(tmp_path, nibabel.Nifti1Pair(data, upright.affine))
    assert volumes(found) == pytest.approx(volumes(plain), rel=0.03)


@pytest.mark.parametrize("kind", ["noise", "PET", "T2"])
def test_what_is_no_t1_of_a_head_fails(head, plain, tmp_path, kind):
    if kind == "PET":
        pet = synthetic_pet(0)
        image = nibabel.Nifti1Pair(pet.data, pet.affine)
    elif kind == "T2":
        gray, white, fluid = (plain.on_scan(tissue).data for tissue in ("gm", "wm", "csf"))
        outside = head.get_fdata() * (plain.on_scan("mask").data < 0.5)
        image = nibabel.Nifti1Pair(
            (0.5 * gray + 0.3 * white + fluid + 0.5 * outside / outside.max()), head.affine
        )
    else:
        image = nibabel.Nifti1Pair(np.random.default_rng(0).random(head.shape, np.float32), head.affine)
    with pytest.raises(ScanError, match=r"T1|head|brain"):
        prepare(tmp_path, image)
