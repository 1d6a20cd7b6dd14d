"""A folder that follows no convention, with a hand-made table of labels."""

import pytest

from alveus.runtime.errors import AlveusError
from tests.trees import lines, read, touch, write


def joined(tmp_path, names, table, **options):
    return read(touch(tmp_path / "scans", *names), labels=write(tmp_path / "labels.csv", table), **options)


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (["p1.nii", "p10.nii"], ["p1", "p10"]),
        (["007.nii.gz", "7.nii.gz"], ["007", "7"]),
        (["sub-0050772_T1w.nii", "sub-0050773_T1w.nii"], ["50772", "50773"]),
        (
            ["sub-0050772/anat/sub-0050772_T1w.nii", "sub-0050773/anat/sub-0050773_T1w.nii"],
            ["50772", "50773"],
        ),
        (["0050772/session_1/anat_1/mprage.nii", "0050773/session_1/anat_1/mprage.nii"], ["50772", "50773"]),
        (["IXI001-HH-12-T1.nii", "IXI012-Guys-1-T1.nii"], ["1", "12"]),
        (["T1_ab-01_brain.nii", "x/AB_02.nii"], ["AB01", "ab-2"]),
        (["mri/mwp1s1.nii", "mri/mwp1s2.nii"], ["s1", "s2"]),
        (["mwp1001.nii", "mwp1002.nii"], ["1", "2"]),
        (["002_S_0295.nii", "sub-ADNI002S0413_T1w.nii"], ["295", "413"]),
        (["Zoe\u0308 1.nii", "Zoe\u0308 2.nii"], ["Zoë 1", "Zoë\xa02"]),
        (["Anna/t1.nii", "Bo/t1.nii"], ["anna", "bo"]),
    ],
)
def test_ids_are_found_in_paths(tmp_path, names, ids):
    cohort = joined(tmp_path, names, f"ID,DX\n{ids[0]},CN\n{ids[1]},AD\n")
    assert lines(cohort, "path", "label") == [(names[0], "CN"), (names[1], "AD")]
    assert cohort.table["subject"].nunique() == 2
    assert cohort.rows_without_scan == cohort.scans_without_row == []


def test_an_ambiguous_id_is_not_matched_and_the_unmatched_are_listed_both_ways(tmp_path):
    cohort = joined(tmp_path, ["sub-07.nii", "sub-08.nii", "sub-09.nii"], "ID,DX\n007,CN\n7,AD\n8,AD\n")
    assert list(cohort.table["label"]) == ["", "AD", ""]
    assert (cohort.rows_without_scan, cohort.scans_without_row) == (
        ["007", "7"],
        ["sub-07.nii", "sub-09.nii"],
    )


def test_another_number_in_the_name_is_not_taken_for_the_id(tmp_path):
    cohort = joined(tmp_path, ["p01_2.nii", "p02_1.nii", "p99_2.nii"], "ID,DX\n1,CN\n2,AD\n")
    assert list(cohort.table["label"]) == ["CN", "AD", ""]


def test_a_table_may_name_files_in_place_of_people(tmp_path):
    table = "filename,patient,class\nx/t1.nii.gz,a,CN\ny\\t1,b,AD\nC:\\old\\z.nii,b,AD\nt1.nii,c,MCI\n"
    cohort = joined(tmp_path, ["x/t1.nii", "y/t1.nii", "z.nii"], table)
    assert lines(cohort, "path", "subject", "label") == [
        ("z.nii", "b", "AD"),
        ("x/t1.nii", "a", "CN"),
        ("y/t1.nii", "b", "AD"),
    ]
    assert cohort.rows_without_scan == ["t1.nii"]


@pytest.mark.parametrize(
    ("names", "column", "visits"),
    [
        (["s1/bl/a.nii", "s1/m12/a.nii", "s1/m12/b.nii"], "visit", ["baseline", "M12"]),
        (["s1_v1.nii", "s1_v2_a.nii", "s1_v2_b.nii"], "session", ["1", "2"]),
        (["s1_20200115.nii", "s1_20210210.nii", "s1_20210211.nii"], "date", ["2020-02-01", "2021-01-01"]),
    ],
)
def test_each_scan_takes_its_own_visits_label(tmp_path, names, column, visits):
    cohort = joined(tmp_path, names, f"subject,{column},label\ns1,{visits[1]},AD\ns1,{visits[0]},MCI\n")
    assert lines(cohort, "subject", "label") == [("s1", "MCI"), ("s1", "AD"), ("s1", "AD")]
    assert cohort.table["visit"][0] < cohort.table["visit"][1]


def test_a_scan_that_cannot_be_placed_among_differing_visits_has_no_label(tmp_path):
    cohort = joined(tmp_path, ["s1.nii", "s2.nii"], "ID,visit,DX\ns1,1,CN\ns1,2,AD\ns2,1,CN\ns2,2,CN\n")
    assert list(cohort.table["label"]) == ["", "CN"]
    assert "s1.nii" in cohort.notes[0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("ID,DX\ns1,CN\ns1,AD\n", "line 2, and line 3, label s1 as CN and as AD"),
        ("ID,DX\nq9,CN\n", r"No line of labels\.csv matches.*q9.*s1\.nii"),
        ("who,DX\ns1,CN\n", "no column of person IDs.*--subject-column"),
    ],
)
def test_a_table_that_cannot_be_joined_is_refused(tmp_path, table, message):
    with pytest.raises(AlveusError, match=message):
        joined(tmp_path, ["s1.nii"], table)


def test_pet_pairs_with_the_t1_and_other_contrasts_are_skipped(tmp_path):
    names = ["s1_T1.nii", "s1_T2.nii", "s1_fdg.nii", "s1_mask.nii", "s2_pet.nii"]
    cohort = joined(tmp_path, names, "ID,DX\ns1,CN\ns2,AD\n")
    assert lines(cohort, "path", "pet") == [("s1_T1.nii", "s1_fdg.nii")]
    assert list(cohort.skipped["path"]) == ["s1_T2.nii", "s1_mask.nii", "s2_pet.nii"]
    assert lines(joined(tmp_path, names, "ID,DX\ns1,CN\ns2,AD\n", modality="FDG"), "path") == [
        ("s1_fdg.nii",),
        ("s2_pet.nii",),
    ]


def test_a_table_in_the_folder_is_joined_unasked(tmp_path):
    write(touch(tmp_path, "s1.nii") / "info.tsv", "subject\tlabel\ns1\tAD\n")
    assert lines(cohort := read(tmp_path), "subject", "label") == [("s1", "AD")]
    assert "info.tsv" in cohort.notes[0]


def test_labels_join_to_a_cohort_table_too(tmp_path):
    table = write(touch(tmp_path, "a.nii") / "cohort.csv", "path,subject\na.nii,007\n")
    cohort = read(table, labels=write(tmp_path / "labels.csv", "ID,DX,age\n7,AD,70\n"))
    assert lines(cohort, "subject", "label", "age") == [("007", "AD", 70)]


@pytest.mark.parametrize("name", ["ds000117", "ds000248", "pet002"])
def test_real_participants_tables_join(real_data, tmp_path, name):
    touch(tmp_path, "sub-01/anat/sub-01_T1w.nii")
    cohort = read(tmp_path, labels=real_data / f"formats/participants/{name}.tsv")
    expected = {"ds000117": (31, "M"), "ds000248": (0, ""), "pet002": (21.5086, "F")}[name]
    assert (cohort.table["age"].fillna(0)[0], cohort.table["sex"][0]) == expected


@pytest.mark.parametrize(
    ("names", "table"),
    [
        (["p007.nii", "p7.nii"], "ID,DX\np7,AD\n"),
        (["007/t1.nii", "7/t1.nii"], "ID,DX\n7,AD\n"),
        (["p007/t1.nii", "p7/t1.nii"], "ID,DX\np7,AD\n"),
        (["x/s1.nii", "y/s2.nii"], "file,DX\ny/s1.nii,CN\ny/s2.nii,AD\n"),
        (["I11.nii", "I12.nii"], "Image ID,DX\nI12,AD\n"),
    ],
)
def test_a_scan_never_takes_the_label_of_a_namesake(tmp_path, names, table):
    assert list(joined(tmp_path, names, table).table["label"]) == ["", "AD"]
