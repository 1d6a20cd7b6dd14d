import pytest

from alveus.cohort.classes import choose_classes
from alveus.runtime.errors import AlveusError
from tests.trees import UNIFORM, adni_name, aibl_name, lines, read, touch, write

A, B = "002_S_0295", "011_S_4005"
SCANS = [
    adni_name(A, "2006-04-18", 101),
    adni_name(A, "2008-05-02", 102),
    adni_name(A, "2012-01-01", 103),  # years after the last diagnosis
    adni_name(B, "2011-06-01", 104, "Accelerated_Sagittal_MPRAGE", extension="dcm"),
]
MERGED = f"""
    RID,PTID,SITE,VISCODE,EXAMDATE,DX_bl,AGE,PTGENDER,FDG,MMSE,DX
    295,{A},2,bl,2006-05-09,LMCI,70.0,Male,1.2,27,MCI
    295,{A},2,m18,2008-04-30,LMCI,70.0,Male,,,
    295,{A},2,m24,2008-05-20,LMCI,70.0,Male,,21,Dementia
    4005,{B},11,bl,2011-06-20,SMC,65.5,Female,,30,CN
    9,100_S_0009,100,bl,2006-01-01,AD,80,Male,,20,Dementia
"""
NEW_SUMMARY = f"""
    PHASE,PTID,RID,VISCODE,VISCODE2,EXAMDATE,DIAGNOSIS,ID
    ADNI1,{A},295,bl,bl,2006-05-09,2,1
    ADNI1,{A},295,m24,m24,2008-05-20,3,2
    ADNI2,{B},4005,v03,bl,2011-06-20,1,3
"""
OLD_SUMMARY = """
    Phase,ID,RID,SITEID,VISCODE,VISCODE2,EXAMDATE,DXCHANGE,DXCURREN,DIAGNOSIS
    ADNI1,1,295,2,bl,bl,05/09/2006,,2,
    ADNIGO,2,295,2,m24,m24,05/02/2008,5,-4,
    ADNI3,3,4005,11,init,bl,06/02/2011,,,1
"""
COLLECTION = f"""
    "Image Data ID","Subject","Group","Sex","Age","Visit","Modality","Description","Type","Acq Date","Format"
    "I101","{A}","LMCI","M","70","sc","MRI","MPR; GradWarp","Processed","4/18/2006","NiFTI"
    "102","{A}","LMCI","M","72","m24","MRI","MPR; GradWarp","Processed","5/02/2008","NiFTI"
    "I104","{B}","SMC","F","65","v02","MRI","MPRAGE","Original","6/01/2011","DCM"
    "I105","{B}","SMC","F","66","v11","MRI","MPRAGE","Original","6/01/2012","DCM"
"""


@pytest.fixture
def download(tmp_path):
    return touch(tmp_path / "download", *SCANS)


@pytest.mark.parametrize(("table", "first"), [(MERGED, "LMCI"), (NEW_SUMMARY, "MCI"), (OLD_SUMMARY, "MCI")])
def test_each_scan_takes_the_nearest_diagnosis_within_180_days(download, table, first):
    cohort = read(download, labels=write(download.parent / "any name.csv", table))
    assert lines(cohort, "subject", "label", "session", "site", "visit") == [
        (A, first, "bl", "002", 0),
        (A, "AD", "m24", "002", 1),
        (A, "", "2012-01-01", "002", 2),
        (B, "CN", "bl", "011", 3),
    ]
    assert cohort.table["path"][3] == SCANS[3].rpartition("/")[0]
    assert choose_classes(cohort.table["label"], "CN,MCI,AD").of(first) == "MCI"


def test_age_grows_from_baseline(download):
    cohort = read(download, labels=write(download.parent / "merged.csv", MERGED))
    assert lines(cohort, "age", "sex") == [(69.9, "M"), (72.0, "M"), (75.6, "M"), (65.4, "F")]
    assert cohort.rows_without_scan == ["100_S_0009"]


@pytest.mark.parametrize(("day", "label"), [("2006-10-15", "CN"), ("2006-10-16", "")])
def test_the_window_ends_at_180_days(download, day, label):
    table = write(download.parent / "t.csv", f"RID,EXAMDATE,DXCHANGE\n295,{day},7\n")
    assert read(download, labels=table).table["label"][0] == label


def test_every_change_code_gives_the_state_reached(tmp_path):
    touch(tmp_path, *(adni_name(f"002_S_000{code}", "2011-01-01", code) for code in range(1, 10)))
    write(
        tmp_path / "t.csv", "RID,EXAMDATE,DXCHANGE\n" + "".join(f"{n},2011-01-01,{n}\n" for n in range(1, 10))
    )
    assert " ".join(read(tmp_path).table["label"]) == "CN MCI AD MCI AD AD CN MCI CN"


def test_the_downloads_own_table_gives_the_diagnosis_at_entry(download):
    write(download / "collection.csv", COLLECTION)
    cohort = read(download)
    assert list(cohort.table["label"]) == ["LMCI", "LMCI", "LMCI", "CN"]
    assert lines(cohort, "age", "sex")[:2] == [(70, "M"), (72, "M")]
    assert cohort.rows_without_scan == [f"{B}, image 105"]
    assert any("diagnosis at entry" in note for note in cohort.notes)
    with_visits = read(download, labels=write(download.parent / "dx" / "summary.csv", NEW_SUMMARY).parent)
    assert lines(with_visits, "label", "sex") == [("LMCI", "M"), ("AD", "M"), ("", "M"), ("CN", "F")]


def test_files_taken_out_of_the_tree_are_still_dated_by_their_image_number(tmp_path):
    touch(tmp_path, *(name.rpartition("/")[2] for name in SCANS[:2]))
    write(tmp_path / "collection.csv", COLLECTION)
    write(tmp_path / "summary.csv", NEW_SUMMARY)
    assert lines(read(tmp_path), "subject", "label") == [(A, "LMCI"), (A, "AD")]


def test_one_version_of_each_acquisition_is_kept_and_only_fdg_pairs(tmp_path):
    kept = [
        adni_name(A, "2006-04-18", 1, "MPR-R__GradWarp", series=50, time="08_40_00"),
        adni_name(A, "2006-04-18", 2, series=51),
        adni_name(A, "2008-04-18", 3),
    ]
    pet = adni_name(A, "2006-06-01", 4, UNIFORM)
    skipped = {
        adni_name(A, "2006-04-18", 5, "MPRAGE", series=51): "Another processed version",
        adni_name(A, "2006-04-18", 6, "MPR__GradWarp__B1_Correction__N3__Scaled_2", series=51): "Another",
        adni_name(A, "2006-04-18", 7, "MPR__GradWarp__B1_Correction__Mask"): "not a T1",
        adni_name(A, "2006-04-18", 8, "Axial_T2-FLAIR"): "not a T1",
        adni_name(A, "2006-06-01", 9, "Co-registered_Dynamic"): "Another processed version",
        adni_name(A, "2006-09-01", 10, UNIFORM): "no T1 of its visit",
        adni_name(A, "2008-04-18", 11, f"AV45_{UNIFORM}"): "amyloid or tau",
        adni_name(A, "2008-04-19", 12, f"AV1451_{UNIFORM}"): "amyloid or tau",
    }
    cohort = read(touch(tmp_path, *kept, pet, *skipped))
    assert lines(cohort, "path", "pet", "visit") == [(kept[0], pet, 0), (kept[1], pet, 0), (kept[2], "", 1)]
    reasons = dict(cohort.skipped.to_numpy())
    assert reasons.keys() == skipped.keys()
    assert all(cause in reasons[path] for path, cause in skipped.items())
    assert lines(read(tmp_path, modality="FDG"), "session", "modality") == [
        ("2006-06-01", "FDG"),
        ("2006-09-01", "FDG"),
    ]


@pytest.mark.parametrize("names", ["m{:02}", "v{}"])  # planned months, or only dates
def test_conversion_is_judged_from_the_whole_history(tmp_path, names):
    courses = {
        "0001": {0: 2, 12: 2, 36: 3},
        "0002": {0: 2, 36: 2},
        "0003": {0: 2, 36: 2, 48: 3},
        "0004": {0: 2, 24: 2},
        "0005": {0: 1, 12: 2, 24: 3},
    }
    table = "RID,VISCODE2,EXAMDATE,DIAGNOSIS\n"
    for number, course in courses.items():
        touch(
            tmp_path,
            adni_name(f"002_S_{number}", "2009-12-20", 1),
            adni_name(f"002_S_{number}", "2011-01-01", 2),
        )
        for month, code in course.items():
            table += (
                f"{int(number)},{names.format(month)},{2010 + month // 12}-01-0{1 + month // 12},{code}\n"
            )
    cohort = read(tmp_path, labels=write(tmp_path / "t.csv", table), conversion=36)
    assert lines(cohort, "subject", "label") == [
        ("002_S_0001", "pMCI"),
        ("002_S_0002", "sMCI"),
        ("002_S_0003", "sMCI"),
    ]
    assert all("2009-12-20" in path for path in cohort.table["path"])
    assert cohort.skipped["reason"].str.contains("less than 36 months").sum() == 2


def test_conversion_needs_a_history(download):
    with pytest.raises(AlveusError, match="diagnoses over time"):
        read(download, labels=write(download / "collection.csv", COLLECTION), conversion=36)


def test_aibl_joins_its_diagnoses_through_the_dates_of_its_scans(tmp_path):
    touch(
        tmp_path / "images",
        aibl_name(10, "2008-03-04", 1),
        aibl_name(10, "2009-10-01", 2),
        aibl_name(10, "2008-03-05", 3, "summed.img__RSRCH_RAMLA3D-SUV"),
        aibl_name(7, "2008-01-02", 4, extension="nii"),
    )
    tables = tmp_path / "Data_extract_3.3.0"
    labels = write(
        tables / "aibl_pdxconv.csv", "RID,SITEID,VISCODE,DXCURREN\n10,1,bl,2\n10,1,m18,3\n7,2,bl,-4\n"
    )
    write(tables / "aibl_ptdemog.csv", "RID,SITEID,VISCODE,PTGENDER,PTDOB\n10,1,bl,2,/1938\n7,2,bl,1,-4\n")
    write(tables / "aibl_mrimeta.csv", "RID,SITEID,VISCODE,EXAMDATE\n10,1,bl,03/04/2008\n10,1,m18,-4\n")
    write(
        tables / "aibl_mri3meta.csv", "RID,SITEID,VISCODE,EXAMDATE\n10,1,m18,10/01/2009\n7,2,bl,01/02/2008\n"
    )
    expected = [("10", "MCI", "F", "1"), ("10", "AD", "F", "1"), ("7", "", "M", "2")]
    for cohort in (
        read(tmp_path),
        read(tmp_path / "images", labels=labels),
        read(tmp_path / "images", labels=tables),
    ):
        assert lines(cohort, "subject", "label", "sex", "site") == expected
        assert lines(cohort, "session", "age")[:2] == [("bl", 69.7), ("m18", 71.3)]
        assert len(cohort.skipped) == 1


def test_without_dates_only_a_diagnosis_that_never_changed_is_taken(tmp_path):
    touch(tmp_path, aibl_name(1, "2008-03-04", 1), aibl_name(2, "2008-03-04", 2))
    write(tmp_path / "dx.csv", "RID,VISCODE,DXCURREN\n1,bl,1\n1,m18,1\n2,bl,2\n2,m18,3\n")
    assert list(read(tmp_path).table["label"]) == ["CN", ""]
    write(tmp_path / "images.csv", "Image Data ID,Subject,Group,Visit,Acq Date\nI2,2,Patient,m18,3/04/2008\n")
    assert list(read(tmp_path).table["label"]) == ["CN", "AD"]


def test_a_studys_table_survives_a_spreadsheet(download):
    table = "RID;EXAMDATE;DXCHANGE;DXCURREN\n295;09.05.2006;\u22124;2,0\n4.005;02.06.2011;#REF!;\uff11\n"
    assert list(read(download, labels=write(download / "t.csv", table)).table["label"]) == [
        "MCI",
        "",
        "",
        "CN",
    ]


def test_a_cohort_table_may_have_the_studys_columns(download):
    table = write(download / "t.csv", f"path,PTID,EXAMDATE,DIAGNOSIS\n{SCANS[0]},{A},2006-05-09,3\n")
    assert lines(read(table), "subject", "label") == [(A, "AD")]
