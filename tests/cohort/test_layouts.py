import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_inputs
from alveus.runtime.errors import AlveusError
from tests.dicom_files import write_series
from tests.trees import adni_name, aibl_name, lines, read, touch, write

SERIES = np.ones((2, 2, 2)), np.eye(4)


def test_a_folder_of_pictures_has_labels_and_parts_but_no_people(tmp_path):
    names = [
        f"Alzheimer_s Dataset/{part}/{label}/26 (1).jpg"
        for part in ("test", "train")
        for label in ("Mild", "Non")
    ]
    cohort = read(touch(tmp_path, *names, "__MACOSX/x/._a.jpg", ".DS_Store", "more.zip"))
    assert lines(cohort, "subject", "label", "part", "modality", "visit") == [
        ("", "Mild", "test", "image", 0),
        ("", "Non", "test", "image", 1),
        ("", "Mild", "train", "image", 2),
        ("", "Non", "train", "image", 3),
    ]
    assert list(cohort.skipped["path"]) == ["more.zip"]


@pytest.mark.parametrize(
    "expected",
    [
        {"AD/a.nii": ("", "AD"), "CN/a.nii": ("", "CN")},
        {"AD/a.hdr": ("", "AD")},
        {"0/a.nii": ("", "0"), "0/b.nii": ("", "0"), "1/c.nii": ("", "1"), "1/d.nii": ("", "1")},
        {"AD/p1/a.nii": ("p1", "AD"), "AD/p1/b.nii": ("p1", "AD"), "CN/p2/a.nii": ("p2", "CN")},
        {
            "AD/01/a.png": ("AD/01", "AD"),
            "AD/02/a.png": ("AD/02", "AD"),
            "CN/01/a.png": ("CN/01", "CN"),
            "CN/02/a.png": ("CN/02", "CN"),
        },
        {"AD/axial/a.png": ("", "AD"), "CN/coronal/a.png": ("", "CN")},
        {"patients/p1/a.nii": ("p1", ""), "patients/p2/a.nii": ("p2", "")},
        {"Data/Non Demented/OAS1_0001_MR1_mpr-1_100.jpg": ("OAS1_0001", "Non Demented")},
        {"AD/002_S_0295_m12.nii": ("002_S_0295", "AD"), "MCI/002_S_0295_bl.nii": ("002_S_0295", "MCI")},
        {"AD/" + adni_name("002_S_0295", "2006-04-18", 1): ("002_S_0295", "AD")},
    ],
)
def test_folders_name_classes_and_people(tmp_path, expected):
    cohort = read(touch(tmp_path, *expected))
    assert {
        path: (subject, label) for path, subject, label in lines(cohort, "path", "subject", "label")
    } == expected


def test_a_link_that_loops_is_followed_once(tmp_path):
    (touch(tmp_path, "a/x.nii") / "a/loop").symlink_to(tmp_path)
    assert lines(read(tmp_path), "path") == [("a/x.nii",)]


def test_cat12_output_gives_its_gray_matter_maps(tmp_path):
    touch(tmp_path, *(f"mri/{prefix}s1.nii" for prefix in ("mwp1", "mwp2", "wm", "p0", "y_")), "mwc1s2.nii")
    assert lines(read(tmp_path), "path", "modality", "space") == [
        ("mwc1s2.nii", "GM", "MNI"),
        ("mri/mwp1s1.nii", "GM", "MNI"),
    ]
    assert lines(read(touch(tmp_path, "s1.nii")), "path") == [("s1.nii",)]
    assert len(read(tmp_path, modality="GM").table) == 2


def test_dicom_folders_are_told_apart_by_their_headers(tmp_path):
    for label, person in (("AD", "p1"), ("CN", "p2")):
        study = {"StudyInstanceUID": f"1.{person[1]}", "name": "IM{}{}"}
        write_series(tmp_path / label / person / "SE1", *SERIES, number=1, **study)
        write_series(tmp_path / label / person / "SE2", *SERIES, number=2, SeriesDescription="FLAIR", **study)
    write_series(tmp_path / "AD/p1/SE3", *SERIES, number=3, Modality="PT", StudyInstanceUID="1.1")
    cohort = read(tmp_path)
    assert lines(cohort, "path", "subject", "label", "pet") == [
        ("AD/p1/SE1", "p1", "AD", "AD/p1/SE3"),
        ("CN/p2/SE1", "p2", "CN", ""),
    ]
    assert list(cohort.skipped["path"]) == ["AD/p1/SE2", "CN/p2/SE2"]

    given = [tmp_path / "CN/p2", tmp_path / "AD/p1/SE3", *sorted((tmp_path / "AD/p1/SE1").iterdir())]
    expected = [(str(given[0]), ""), (str(given[1]), "FDG"), (str(given[2]), "")]
    assert lines(read_inputs(given, ReadOptions()), "path", "modality") == expected


def test_bids_takes_labels_from_sessions_and_pairs_only_fdg(tmp_path):
    touch(
        tmp_path,
        "sub-01/ses-M00/anat/sub-01_ses-M00_run-1_T1w.nii.gz",
        "sub-01/ses-M00/anat/sub-01_ses-M00_run-2_T1w.nii.gz",
        "sub-01/ses-M00/anat/sub-01_ses-M00_FLAIR.nii.gz",
        "sub-01/ses-M00/pet/sub-01_ses-M00_trc-18FFDG_pet.nii.gz",
        "sub-01/ses-M24/anat/sub-01_ses-M24_T1w.nii.gz",
        "sub-01/ses-M24/pet/sub-01_ses-M24_pet.nii.gz",
        "sub-01/ses-M36/anat/sub-01_ses-M36_T1w.nii.gz",
        "sub-02/anat/sub-02_T1w.nii",
        "sub-02/pet/sub-02_pet.nii",
        "derivatives/prep/sub-02/anat/sub-02_desc-preproc_T1w.nii.gz",
        "derivatives/cat12/sub-02/mri/mwp1sub-02_T1w.nii",
    )
    write(tmp_path / "pet.json", '{"TracerName": "FDG"}')
    write(tmp_path / "sub-01/ses-M24/pet/sub-01_ses-M24_pet.json", '{"TracerName": "PIB"}')
    write(
        tmp_path / "participants.tsv",
        "participant_id\tgroup\tsex\tage\nsub-01\tMCI\tF\t70\nsub-02\tCN\tM\t60\n",
    )
    sessions = "session_id\tdiagnosis\tage\nses-M00\tMCI\t70\nses-M24\tAD\t72\nses-M36\tn/a\t73\n"
    write(tmp_path / "sub-01/sub-01_sessions.tsv", sessions)
    cohort = read(tmp_path)
    assert lines(cohort, "subject", "label", "age", "sex", "years", "visit") == [
        ("sub-01", "MCI", 70, "F", 0, 0),
        ("sub-01", "MCI", 70, "F", 0, 0),
        ("sub-01", "AD", 72, "F", 2, 1),
        ("sub-01", "", 73, "F", 3, 2),
        ("sub-02", "CN", 60, "M", 0, 3),
    ]
    assert list(cohort.table["pet"] != "") == [True, True, False, False, True]
    assert len(cohort.skipped) == 4
    assert lines(read(tmp_path, modality="GM"), "subject", "label", "space") == [("sub-02", "CN", "MNI")]
    assert lines(read(tmp_path, conversion=24), "session", "label") == [("ses-M00", "pMCI")] * 2


def pair(stem):
    return f"{stem}.hdr", f"{stem}.img"


def test_oasis_1_takes_the_average_and_labels_by_rating(tmp_path):
    for visit in ("OAS1_0001_MR1", "OAS1_0003_MR1", "OAS1_0061_MR1", "OAS1_0061_MR2"):
        folder = tmp_path / "disc1" / visit
        touch(folder, *pair(f"RAW/{visit}_mpr-1_anon"), *pair(f"RAW/{visit}_mpr-2_anon"), f"{visit}.txt")
        touch(folder, *pair(f"PROCESSED/MPRAGE/T88_111/{visit}_mpr_n4_anon_111_t88_gfc"))
        touch(folder, *pair(f"FSL_SEG/{visit}_mpr_n4_anon_111_t88_masked_gfc_fseg"))
        if visit != "OAS1_0003_MR1":
            touch(folder, *pair(f"PROCESSED/MPRAGE/SUBJ_111/{visit}_mpr_n4_anon_sbj_111"))
    table = """
        ID,M/F,Hand,Age,Educ,SES,MMSE,CDR,eTIV,nWBV,ASF,Delay
        OAS1_0001_MR1,F,R,74,2,3,29,0,1344,0.743,1.306,N/A
        OAS1_0003_MR1,F,R,73,4,3,27,0.5,1454,0.708,1.207,N/A
        OAS1_0061_MR1,M,R,20,,,,,1749,0.840,1.004,N/A
        OAS1_0061_MR2,M,R,20,,,,,1757,0.845,0.999,1
    """
    cohort = read(tmp_path, labels=write(tmp_path / "cross-sectional.csv", table))
    assert lines(cohort, "subject", "session", "label", "age", "visit") == [
        ("OAS1_0001", "MR1", "CN", 74, 0),
        ("OAS1_0003", "MR1", "AD", 73, 1),
        ("OAS1_0003", "MR1", "AD", 73, 1),
        ("OAS1_0061", "MR1", "", 20, 2),
        ("OAS1_0061", "MR2", "", 20, 3),
    ]
    assert list(cohort.table["path"].str.contains("sbj_111")) == [True, False, False, True, True]
    assert list(read(tmp_path, label_column="CDR").table["label"][:2]) == ["0", "0.5"]


def test_oasis_2_labels_each_visit_by_its_own_rating(tmp_path):
    touch(
        tmp_path, *(name for visit in (1, 3) for name in pair(f"PART1/OAS2_0018_MR{visit}/RAW/mpr-1.nifti"))
    )
    table = """
        Subject ID,MRI ID,Group,Visit,MR Delay,M/F,Hand,Age,EDUC,SES,MMSE,CDR
        OAS2_0018,OAS2_0018_MR1,Converted,1,0,F,R,87,14,1,30,0
        OAS2_0018,OAS2_0018_MR3,Converted,3,1461,F,R,91,14,1,27,0.5
    """
    cohort = read(tmp_path, labels=write(tmp_path / "longitudinal.csv", table))
    assert lines(cohort, "subject", "label", "age", "years") == [
        ("OAS2_0018", "CN", 87, 0),
        ("OAS2_0018", "AD", 91, 4),
    ]


def test_oasis_3_joins_by_days_from_entry(tmp_path):
    touch(
        tmp_path,
        "OAS30001_MR_d0129/anat2/NIFTI/sub-OAS30001_ses-d0129_run-01_T1w.nii.gz",
        "OAS30001_MR_d0129/anat4/NIFTI/sub-OAS30001_ses-d0129_T2w.nii.gz",
        "OAS30001_MR_d0757/anat1/sub-OAS30001_sess-d0757_T1w.nii.gz",
        "OAS30001_MR_d3000/anat1/sub-OAS30001_ses-d3000_T1w.nii.gz",
        "OAS30001_FDG_d0760/pet1/sub-OAS30001_ses-d0760_pet.nii.gz",
        "OAS30001_PIB_d0130/pet1/sub-OAS30001_ses-d0130_pet.nii.gz",
    )
    table = """
        OASISID,OASIS_session_label,days_to_visit,age at visit,MMSE,CDRTOT,dx1
        OAS30001,OAS30001_UDSb4_d0000,0000,65.19,28,0.0,Cognitively normal
        OAS30001,OAS30001_UDSb4_d0722,0722,67.17,24,1.0,AD Dementia
    """
    write(tmp_path / "tables/demographics.csv", "OASISID,GENDER,AgeatEntry\nOAS30001,2,65.19\n")
    cohort = read(tmp_path, labels=write(tmp_path / "cdr.csv", table))
    assert lines(cohort, "subject", "session", "label", "age", "sex") == [
        ("OAS30001", "d0129", "CN", 65.19, "F"),
        ("OAS30001", "d0757", "AD", 67.17, "F"),
        ("OAS30001", "d3000", "", 73.4, "F"),
    ]
    assert ["FDG" in pet for pet in cohort.table["pet"]] == [False, True, False]


FOLDERS = (
    "AD CN train p1 7 sub-01 ses-1 anat pet OAS1_0001_MR1 OAS30001_MR_d0001 002_S_0295 2006-13-45_00 I1 é,"
)
FILES = "a.nii a.nii.gz a.img x.dcm x.png mwp1a.nii sub-01_T1w.nii sub-01_pet.nii participants.tsv"
FILES += " t.xlsx IM1 20201345.v"
ANY_PATH = st.sampled_from(
    [adni_name("002_S_0295", "2006-02-31", 1), aibl_name(7, "2008-01-01", 2)]
) | st.builds(
    lambda folders, name: "/".join([*folders, name]),
    st.lists(st.sampled_from(FOLDERS.split()), max_size=4),
    st.sampled_from(FILES.split()),
)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(ANY_PATH, max_size=8), st.sampled_from([None, "T1", "FDG", "GM"]))
def test_any_tree_ends_in_a_cohort_or_a_clear_error(tmp_path_factory, names, modality):
    root = tmp_path_factory.getbasetemp() / "any tree"
    shutil.rmtree(root, ignore_errors=True)
    try:
        cohort = read(touch(root, "README", *names), modality=modality)
    except AlveusError as error:
        assert any(cause in str(error) for cause in ("holds no scan", "two labels"))
    else:
        assert cohort.table["file"].is_unique
        assert set(cohort.table["path"]).isdisjoint(cohort.skipped["path"])
        assert (cohort.table.groupby("visit")[["subject", "label"]].nunique() == 1).all(axis=None)


def test_bids_is_found_inside_the_folder_that_it_was_unzipped_to(tmp_path):
    for name in ("a", "a/derivatives/x", "b"):
        write(
            touch(tmp_path / name, "sub-01/anat/sub-01_T1w.nii") / "participants.tsv",
            "participant_id\tdx\nsub-01\tAD",
        )
        if name != "b":
            assert lines(read(tmp_path), "subject", "label") == [("sub-01", "AD")]
    with pytest.raises(AlveusError, match="data sets that use the same IDs"):
        read(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ["batch1/a.nii", "batch1/b.nii", "batch2/c.nii"],
        ["p1/bl/t1.nii", "p1/m12/t1.nii", "p2/bl/t1.nii"],
        ["x/sub-01_ses-1_T1w.nii", "y/sub-02_ses-1_T1w.nii", "y/sub-02_ses-2_T1w.nii"],
        [adni_name("002_S_0295", "", image).rpartition("/")[2] for image in (1, 2, 3)],
    ],
)
def test_scans_are_not_pooled_without_a_sign_that_they_share_a_visit(tmp_path, names):
    touch(tmp_path, *names)
    for inputs in ([tmp_path], [tmp_path / name for name in names]):
        assert read_inputs(inputs, ReadOptions()).table["visit"].nunique() == 3


def test_one_id_in_two_inputs_is_not_pooled(tmp_path):
    files = [touch(tmp_path / name, "sub-01_ses-1_T1w.nii") / "sub-01_ses-1_T1w.nii" for name in "ab"]
    for inputs in (files, [file.parent for file in files]):
        assert lines(read_inputs(inputs, ReadOptions()), "path", "visit") == [
            (str(files[0]), 0),
            (str(files[1]), 1),
        ]


@pytest.mark.parametrize(
    ("t1", "pet"),
    [
        ("AD/mri/s1.nii", "AD/pet/s1.nii"),
        ("s1_T1.nii.gz", "s1_FDG.nii"),
        ("sub-1/anat/sub-1_T1w.nii", "sub-1/pet/sub-1_pet.nii"),
    ],
)
def test_a_pet_pairs_with_the_t1_of_its_name(tmp_path, t1, pet):
    touch(tmp_path, t1, pet, pet.replace("1", "2"))
    assert lines(read(tmp_path), "path", "pet") == [(t1, pet)]


def test_freesurfers_folders_give_one_scan_each(tmp_path):
    touch(
        tmp_path,
        *(f"{person}/mri/{name}.mgz" for person in ("s1", "s2") for name in ("orig", "wm", "orig/001")),
    )
    assert lines(read(tmp_path), "path", "subject") == [("s1/mri/orig.mgz", "s1"), ("s2/mri/orig.mgz", "s2")]
