import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from alveus.imaging.read import read_volume, scan_files
from alveus.runtime.errors import ScanError
from tests.dicom_files import PRIVATE_WORDS, write_series

DATA = np.random.default_rng(0).integers(1, 900, (8, 10, 24)).astype(np.float32)
AXIAL = nibabel.affines.from_matvec(np.diag([-1.0, -1.5, 2.0]), [5, 6, -7])
DOWNWARDS = AXIAL @ np.diag([1, 1, -1, 1])
SAGITTAL = nibabel.affines.from_matvec(Rotation.from_euler("yx", [80, 10], degrees=True).as_matrix()) @ AXIAL
PET = {"Modality": "PT", "SeriesDescription": "Brain AC"}


def assert_same_scan(volume, data, affine):
    """The same values at the same places, whatever the order of the axes."""
    found, expected = (
        nibabel.as_closest_canonical(nibabel.Nifti1Image(*scan))
        for scan in ((volume.data, volume.affine), (data, affine))
    )
    np.testing.assert_allclose(found.affine, expected.affine, atol=0.01)
    np.testing.assert_allclose(found.get_fdata(), expected.get_fdata(), rtol=1e-5)


@pytest.mark.parametrize("affine", [AXIAL, DOWNWARDS, SAGITTAL])
def test_slices_are_ordered_by_position_not_by_number_or_name(tmp_path, affine):
    write_series(tmp_path, DATA, affine, order=np.random.default_rng(1).permutation(24), name="IM{}{}")
    volume = read_volume(tmp_path)
    assert_same_scan(volume, DATA, affine)
    assert volume.warnings == ()


def test_each_pet_slice_has_its_own_slope(tmp_path):
    slopes = 0.25 * (1 + np.arange(24))
    write_series(tmp_path, DATA * slopes, AXIAL, slopes=slopes, **PET)
    assert_same_scan(read_volume(tmp_path, "FDG"), DATA * slopes, AXIAL)


def test_the_wanted_series_is_chosen_and_named(tmp_path):
    write_series(tmp_path, DATA[..., :3], AXIAL, number=1, SeriesDescription="T1 localizer")
    write_series(tmp_path, DATA + 1, AXIAL, number=2, SeriesDescription="t2_space")
    write_series(tmp_path, DATA + 2, AXIAL, number=3, SeriesDescription="MPRAGE post gad")
    write_series(tmp_path / "deeper", DATA, AXIAL, number=4, SeriesDescription="MPRAGE")
    write_series(tmp_path, DATA + 3, AXIAL, number=5, Modality="PT", SeriesDescription="Brain NAC")
    write_series(tmp_path, DATA + 4, AXIAL, number=6, **PET)
    assert_same_scan(t1 := read_volume(tmp_path), DATA, AXIAL)
    assert t1.warnings == ('Of 6 series, series 4 "MPRAGE" was read.',)
    assert_same_scan(read_volume(tmp_path, "FDG"), DATA + 4, AXIAL)


def test_one_slice_stands_for_its_series_and_copies_are_ignored(tmp_path):
    write_series(tmp_path, DATA + 1, AXIAL, number=1)
    files = write_series(tmp_path, DATA, AXIAL, number=2)
    assert scan_files(files[3]) == sorted(files)
    (tmp_path / "copy.dcm").write_bytes(files[5].read_bytes())
    assert_same_scan(read_volume(files[3]), DATA, AXIAL)
    assert len(scan_files(tmp_path)) == 49


@pytest.mark.parametrize(("affine", "lost"), [(AXIAL, 1), (DOWNWARDS, 1), (DOWNWARDS, 22), (SAGITTAL, 9)])
def test_a_missing_slice_is_reported_and_the_others_keep_their_places(tmp_path, affine, lost):
    write_series(tmp_path, DATA, affine, MRAcquisitionType="3D")[lost].unlink()
    expected = DATA.copy()
    expected[..., lost] = (DATA[..., lost - 1] + DATA[..., lost + 1]) / 2
    assert_same_scan(volume := read_volume(tmp_path), expected, affine)
    assert "1 missing of 24 slices" in volume.warnings[0]


def test_a_wide_gap_is_refused(tmp_path):
    for file in write_series(tmp_path, DATA, AXIAL)[5:9]:
        file.unlink()
    with pytest.raises(ScanError, match=r"4 missing slices, with a gap of 10\.0 mm"):
        read_volume(tmp_path)


def test_a_truncated_slice_never_passes_unnoticed(tmp_path):
    file = write_series(tmp_path, DATA, AXIAL)[7]
    file.write_bytes(file.read_bytes()[:-50])
    with pytest.raises(ScanError, match="truncated"):
        read_volume(tmp_path)


@pytest.mark.parametrize(
    ("fields", "modality", "cause"),
    [
        (PET, "T1", "no T1 series.*--modality FDG"),
        ({"Modality": "CT"}, "T1", "not MR or PET"),
        ({"Modality": "PT", "SeriesDescription": "AV45 brain"}, "FDG", "another tracer"),
        ({"Rows": 60000, "Columns": 60000}, "T1", r"limit of 1024\^3"),
    ],
)
def test_the_wrong_kind_of_series_is_refused(tmp_path, fields, modality, cause):
    write_series(tmp_path, DATA[..., :3], AXIAL, **fields)
    with pytest.raises(ScanError, match=cause):
        read_volume(tmp_path, modality)


def test_no_message_names_the_patient(tmp_path, capfd):
    write_series(tmp_path, DATA, AXIAL, number=1, SeriesDescription="T1 of QUIXOTE")
    write_series(tmp_path, DATA, AXIAL, number=2, SeriesDescription="T2_MRN8675309")
    said = [*read_volume(tmp_path).warnings]
    with pytest.raises(ScanError, match="no FDG series") as no_pet:
        read_volume(tmp_path, "FDG")
    write_series(tmp_path, DATA, AXIAL, number=3, PatientID="another")
    with pytest.raises(ScanError, match="several patients") as mixed:
        read_volume(tmp_path)
    text = " ".join([*said, str(no_pet.value), str(mixed.value), *capfd.readouterr()]).casefold()
    assert "series 1" in text
    assert not any(word.casefold() in text for word in PRIVATE_WORDS)


@pytest.mark.parametrize("name", ["compressed-j2k", "compressed-jpegls", "ge", "philips-enhanced", "pet"])
def test_real_series_match_their_published_nifti(real_data, name):
    folder = real_data / "formats/dicom" / name
    truth = nibabel.squeeze_image(nibabel.load(next(folder.glob("*.nii.gz"))))
    volume = read_volume(folder / "dcm", "FDG" if name == "pet" else "T1")
    assert_same_scan(volume, truth.get_fdata(), truth.affine)
