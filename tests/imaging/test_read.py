import gzip
import subprocess
import sys

import nibabel
import nrrd
import numpy as np
import pytest
from PIL import Image

from alveus.imaging.formats import UNVERIFIED_SIDES
from alveus.imaging.read import read_frames, read_picture, read_volume, scan_files
from alveus.runtime.errors import ScanError

DATA = np.random.default_rng(0).integers(0, 1000, (9, 10, 11)).astype(np.float32)
AFFINE = np.array([[0, 0, 2.0, -9], [-1.0, 0, 0, 8], [0, 1.5, 0, 7], [0, 0, 0, 1]])
MIRROR = np.diag([-1.0, 1, 1, 1])


def saved(path, data=DATA, kind=nibabel.Nifti1Image):
    nibabel.save(kind(data, AFFINE), path)
    return path


def claiming(path, shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header["vox_offset"] = 352
    path.write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    return path


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.nii", nibabel.Nifti1Image),
        ("é, b.NII.GZ", nibabel.Nifti1Image),
        ("a.nii.gz", nibabel.Nifti2Image),
        ("mpr-1.nifti.img", nibabel.Nifti1Pair),
        ("a.hdr.gz", nibabel.Nifti1Pair),
        ("a.hdr", nibabel.Spm2AnalyzeImage),
        ("a.mgz", nibabel.MGHImage),
    ],
)
def test_formats_give_the_same_scan(tmp_path, name, kind):
    volume = read_volume(path := saved(tmp_path / name, kind=kind))
    np.testing.assert_array_equal(volume.data, DATA)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-5)
    assert (volume.data.dtype, volume.data.flags.writeable, volume.warnings) == (np.float32, True, ())
    assert set(scan_files(path)) == set(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
def test_nrrd_is_turned_from_lps(tmp_path, name):
    lps = np.diag([-1, -1, 1, 1]) @ AFFINE
    directions = np.vstack([np.full(3, np.nan), lps[:3, :3].T])
    header = {"space": "left-posterior-superior", "space directions": directions, "space origin": lps[:3, 3]}
    nrrd.write(str(tmp_path / name), np.stack([DATA, 2 * DATA]), header)
    _, second = read_frames(tmp_path / name)
    np.testing.assert_array_equal(second.data, 2 * DATA)
    np.testing.assert_allclose(second.affine, AFFINE)
    assert set(scan_files(tmp_path / name)) == set(tmp_path.iterdir())


def test_scaled_integers_with_a_fourth_axis_of_one_are_the_plain_scan(tmp_path):
    image = nibabel.Nifti1Image(
        DATA.astype(np.int16)[..., None], AFFINE, nibabel.Nifti1Header(endianness=">")
    )
    image.set_data_dtype(np.int16)
    image.header.set_slope_inter(0.5, 3)
    nibabel.save(image, tmp_path / "a.nii")
    np.testing.assert_array_equal(read_volume(tmp_path / "a.nii").data, DATA / 2 + 3)


def test_a_nan_background_is_zero(tmp_path):
    volume = read_volume(saved(tmp_path / "a.nii", np.where(DATA < 300, np.nan, DATA)))
    np.testing.assert_array_equal(volume.data, np.where(DATA < 300, 0, DATA))


@pytest.mark.parametrize(
    ("sform", "qform", "expected", "doubt"),
    [
        (AFFINE, np.eye(4) @ MIRROR, AFFINE, ""),
        (AFFINE, MIRROR @ AFFINE, AFFINE, "disagree about left and right"),
        (None, AFFINE, AFFINE, ""),
        (np.zeros((4, 4)), AFFINE, AFFINE, ""),
        (None, None, None, "left and right are unverified"),
    ],
)
def test_the_sform_rules_and_doubts_are_reported(tmp_path, sform, qform, expected, doubt):
    image = nibabel.Nifti1Image(DATA, None)
    image.header.set_sform(sform, int(sform is not None))
    image.header.set_qform(qform, int(qform is not None))
    nibabel.save(image, tmp_path / "a.nii")
    volume = read_volume(tmp_path / "a.nii")
    assert [doubt in warning for warning in volume.warnings] == [True] * bool(doubt)
    if expected is not None:
        np.testing.assert_allclose(volume.affine, expected, atol=1e-5)


def test_metres_become_millimetres(tmp_path):
    image = nibabel.Nifti1Image(DATA, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    nibabel.save(image, tmp_path / "a.nii")
    np.testing.assert_allclose(read_volume(tmp_path / "a.nii").affine, AFFINE, atol=1e-4)


def test_plain_analyze_has_unverified_sides(tmp_path):
    assert read_volume(saved(tmp_path / "a.img", kind=nibabel.AnalyzeImage)).warnings == (UNVERIFIED_SIDES,)


def test_frames_are_kept_apart_and_a_t1_may_not_have_several(tmp_path):
    path = saved(tmp_path / "a.nii.gz", np.stack([DATA, DATA + 1, DATA + 2], axis=-1))
    np.testing.assert_array_equal(read_frames(path, "FDG")[2].data, DATA + 2)
    with pytest.raises(ScanError, match="has 3 frames"):
        read_volume(path)


def rewritten(path, change):
    path.write_bytes(change(saved(path).read_bytes()))


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.nii.gz", lambda path: rewritten(path, lambda old: old[:-200]), "truncated"),
        ("a.nii.gz", lambda path: rewritten(path, lambda old: old[:-8] + bytes(4) + old[-4:]), "damaged"),
        ("a.nii", lambda path: rewritten(path, lambda old: old[:-1]), "truncated"),
        ("a.nii", lambda path: saved(path, 0 * DATA), "all zeros"),
        ("a.nii", lambda path: saved(path, DATA[:, :, :1]), "not a 3D scan"),
        ("a.nii", lambda path: path.write_text("<html>Please log in</html>"), "not a NIfTI file"),
        ("a.nii", lambda path: path.touch(), "empty"),
        ("a.nii", lambda path: None, "does not exist"),
        ("a.nii.gz", lambda path: claiming(path, (1025, 1024, 1024)), r"limit of 1024\^3"),
        ("a.hdr", lambda path: saved(path).with_suffix(".img").unlink(), r"a\.img is missing"),
        ("a.pdf", lambda path: path.write_text("%PDF"), "not an image"),
        ("a.png", lambda path: Image.new("L", (4, 4)).save(path), "2D picture"),
        ("a", lambda path: path.mkdir(), "without DICOM files"),
    ],
)
def test_a_bad_scan_fails_with_its_name_and_the_cause(tmp_path, name, make, cause):
    make(tmp_path / name)
    with pytest.raises(ScanError, match=cause) as caught:
        read_volume(tmp_path / name)
    assert name in str(caught.value)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mgh", "a.nrrd"])
def test_random_damage_ends_in_a_finite_scan_or_a_scan_error(tmp_path, name):
    path, random, refused = tmp_path / name, np.random.default_rng(0), 0
    nrrd.write(str(path), DATA) if name == "a.nrrd" else saved(path)
    intact = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(60):
        damaged = intact.copy()
        damaged[random.integers(0, 350, 6)] = random.integers(0, 256, 6)
        path.write_bytes(damaged.tobytes())
        try:
            assert all(np.isfinite(frame.data).all() for frame in read_frames(path))
        except ScanError:
            refused += 1
    assert refused


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is an address-space limit")
def test_limits_hold_under_a_memory_cap(tmp_path):
    claiming(tmp_path / "over.nii.gz", (2000, 2000, 2000))
    claiming(tmp_path / "under.nii.gz", (1024, 1024, 1024))
    Image.new("1", (12000, 12000)).save(tmp_path / "wide.png")
    script = """
import resource, sys
from pathlib import Path
import nibabel
from alveus.imaging.read import ScanError, read_picture, read_volume
cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 100 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        (read_picture if path.suffix == ".png" else read_volume)(path)
    except ScanError as error:
        print(error)
"""
    said = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True
    )
    over, under, wide = said.stdout.splitlines()
    assert ("limit of 1024^3" in over, "truncated" in under, "limit of 4096" in wide) == (True, True, True)


def test_pictures_of_any_depth_give_the_same_gray(tmp_path):
    gray = np.linspace(0, 255, 48).round().astype(np.uint8).reshape(6, 8)
    turned = Image.Exif()
    turned[0x0112] = 3  # to be shown upside down
    Image.fromarray(gray).save(tmp_path / "gray.png")
    Image.fromarray(gray).convert("RGBA").save(tmp_path / "colour.png")
    Image.fromarray(gray.astype(np.uint16) * 16).save(tmp_path / "deep.png")
    Image.fromarray(gray.astype(np.float32)).save(tmp_path / "float.tiff")
    Image.fromarray(gray[::-1, ::-1]).save(tmp_path / "turned.jpg", quality=100, exif=turned)
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(read_picture(path), gray / 255, atol=0.005, err_msg=path.name)


def test_blank_and_stacked_pictures_are_refused(tmp_path):
    blank = Image.new("L", (4, 4))
    blank.save(tmp_path / "blank.png")
    blank.save(tmp_path / "stack.tif", save_all=True, append_images=[blank])
    for name, cause in (("blank.png", "all zeros"), ("stack.tif", "2 pages")):
        with pytest.raises(ScanError, match=cause):
            read_picture(tmp_path / name)


# Shapes and means as nibabel's own test suite gives them for these files.
@pytest.mark.parametrize(
    ("name", "shape", "frames", "mean"),
    [
        ("tiny.mnc", (10, 20, 20), 1, 0.60602819),
        ("minc1_1_scale.mnc", (10, 20, 20), 1, 0.20912921),
        ("minc2_1_scale.mnc", (10, 20, 20), 1, 0.20912921),
        ("minc1_4d.mnc", (10, 20, 20), 2, 0.90904228),
        ("minc2_4d.mnc", (10, 20, 20), 2, 0.90904228),
        ("small.mnc", (18, 28, 29), 1, 31.2127952),
    ],
)
def test_real_minc_files_have_their_known_values(real_data, name, shape, frames, mean):
    found = np.stack([frame.data for frame in read_frames(real_data / "formats/nibabel" / name)])
    assert found.shape == (frames, *shape)
    assert found.mean() == pytest.approx(mean, rel=1e-5)


def test_real_files_read_as_nibabel_reads_them(real_data):
    patterns = ("*/*.nii*", "*/*.hdr", "*/*.img", "*/*.mgz", "*/*.v", "nibabel/*.PAR", "nibabel/*.REC")
    paths = [path for pattern in patterns for path in (real_data / "formats").glob(pattern)]
    assert len(paths) == 15
    for path in paths:
        expected = (nibabel.ecat.load if path.suffix == ".v" else nibabel.load)(path).get_fdata()
        found = np.stack([frame.data for frame in read_frames(path)], axis=-1)
        np.testing.assert_allclose(found.squeeze(), expected.squeeze(), rtol=1e-6, err_msg=path.name)


def test_real_parrec_matches_the_scanners_nifti(real_data):
    found, expected = (read_volume(real_data / "formats/parrec" / name) for name in ("T1.PAR", "T1.nii.gz"))
    np.testing.assert_allclose(found.data, expected.data, rtol=1e-5)
    np.testing.assert_allclose(found.affine[:3, :3], expected.affine[:3, :3], atol=0.01)


def test_the_nifti_committees_two_storage_orders_put_the_marker_on_one_side(real_data):
    left_right, right_left = (
        read_volume(real_data / f"formats/nifti-pair/avg152T1_{order}_nifti.hdr") for order in ("LR", "RL")
    )
    np.testing.assert_array_equal(left_right.data[::-1], right_left.data)
    assert left_right.affine[0, 0] == -right_left.affine[0, 0]
