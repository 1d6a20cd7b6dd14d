import csv
import datetime
import io
import subprocess
import sys
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from alveus.cohort.cohort import COLUMNS
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_inputs
from alveus.cohort.sheets import MAX_BYTES, MAX_ROWS
from alveus.runtime.errors import AlveusError
from tests.trees import lines, read, touch, write

CLEAN = [
    ["path", "subject", "label", "date", "age", "sex"],
    ["scans/a, é.nii", "007", "CN", "2020-01-31", "71.5", "F"],
    ["scans/b.nii", "7", "AD", "2021-03-04", "80", "M"],
    ["other/b.nii", "7", "CN", "2020-03-04", "79", "M"],
]
EXPECTED = [
    ("007", "CN", 71.5, "F", 0, 0),
    ("7", "AD", 80, "M", 0.999, 2),
    ("7", "CN", 79, "M", 0, 1),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return touch(tmp_path_factory.mktemp("tables"), *(row[0] for row in CLEAN[1:]), "a.nii", "b.nii", "c.nii")


def text(rows=CLEAN, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return stream.getvalue()


def changed(column, *values):
    return [CLEAN[0]] + [
        [*row[:column], new, *row[column + 1 :]] for row, new in zip(CLEAN[1:], values, strict=True)
    ]


SAVED = {
    "csv": text().encode(),
    "tabs": text(delimiter="\t").encode(),
    "semicolons and decimal commas": text(changed(4, "71,5", "80,0", "79"), delimiter=";").encode(),
    "byte-order mark and CRLF": text(lineterminator="\r\n").encode("utf-8-sig"),
    "old Mac": text(lineterminator="\r").encode(),
    "Windows-1252": text().encode("cp1252"),
    "Excel's Unicode text": text(delimiter="\t").encode("utf-16"),
    "all quoted, with spaces": text(quoting=csv.QUOTE_ALL).replace('","', '" , "').encode(),
    "title and empty rows": ("Subject list, by site; age\n\n" + text().replace("\n", "\n,,,,,\n\n")).encode(),
    "separator line": ("sep=;\n" + text(delimiter=";")).encode(),
    "footer": (text() + "Total,3\n# exported today\n").encode(),
    "index column and empty columns": text(
        [["", *CLEAN[0], ""]] + [["0", *row, ""] for row in CLEAN[1:]]
    ).encode(),
    "pasted together": text([*CLEAN[:2], CLEAN[0], *CLEAN[2:]]).encode(),
    "other headings": text(
        [[" File Name", "PTID ", "DX", "Scan Date", "Age (years)", "M/F"], *CLEAN[1:]]
    ).encode(),
    "more headings": text(
        [["IMAGE", "participant_id", "Group", "EXAMDATE", "AGE", "Gender"], *CLEAN[1:]]
    ).encode(),
    "backslashes": text().replace("/", "\\").encode(),
    "accent apart": text().replace("é", "e\u0301").encode(),
    "words": text(changed(5, "female", "Male", "m")).encode(),
    "day first": text(changed(3, "31/01/2020", "4/3/2021", "04/03/2020")).encode(),
    "month first": text(changed(3, "1/31/20", "3/4/21 0:00", "3/4/20")).encode(),
    "month names": text(changed(3, "31-Jan-20", "March 4, 2021", "4 March 2020")).encode(),
    "serial dates": text(changed(3, "43861", "44259", "43894")).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(folder, form):
    (folder / "t.csv").write_bytes(SAVED[form])
    cohort = read(folder / "t.csv")
    assert lines(cohort, "subject", "label", "age", "sex", "years", "visit") == EXPECTED
    assert list(cohort.table["file"]) == [str(folder / row[0]) for row in CLEAN[1:]]
    assert list(cohort.table) == list(COLUMNS)


def test_a_workbook_reads_as_the_text_does(folder):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    page = book.create_sheet("data")
    for row in [["My cohort"], [], CLEAN[0]]:
        page.append([None, *row])
    for path, subject, label, day, age, sex in CLEAN[1:]:
        number = 7.0 if subject == "7" else subject
        page.append([None, path, number, label, datetime.datetime.fromisoformat(day), float(age), sex])
    book.save(folder / "t.xlsx")
    assert_frame_equal(read(folder / "t.xlsx").table, read(write(folder / "t.csv", text())).table)


def test_labels_are_one_class_whatever_their_case_and_missing_ones_are_empty(folder):
    rows = "".join(
        f"a.nii,s{n},{label}\n" for n, label in enumerate(["AD", "ad ", "AD.", "n/a", "", "NA", "1.0"])
    )
    cohort = read(write(folder / "t.csv", "path,ID,diagnosis\n" + rows))
    assert list(cohort.table["label"]) == ["AD", "AD", "AD", "", "", "", "1"]


@pytest.mark.parametrize(
    ("header", "message", "option", "expected"),
    [
        ("path,Group,DX", "Group and DX.*--label-column", {"label_column": "dx"}, ("", "y")),
        ("path,Subject,PTID", "Subject and PTID.*--subject-column", {"subject_column": "PTID"}, ("y", "")),
    ],
)
def test_two_candidates_are_named_with_the_option_that_decides(folder, header, message, option, expected):
    table = write(folder / "t.csv", f"{header}\na.nii,x,y\n")
    with pytest.raises(AlveusError, match=message):
        read(table)
    assert lines(read(table, **option), "subject", "label") == [expected]


def test_visits_are_ordered_by_their_names_and_repeats_share_one(folder):
    rows = [("a", "m12", "AD"), ("b", "bl", "CN"), ("c", "M06", "MCI"), ("d", "m6", "MCI")]
    table = text([("path", "subject", "session", "label")] + [(f"{n}.nii", "s", *rest) for n, *rest in rows])
    assert lines(read(write(folder / "t.csv", table)), "visit", "years") == [
        (2, 1),
        (0, 0),
        (1, 0.5),
        (1, 0.5),
    ]


def test_a_doubtful_date_matters_only_where_it_orders_visits(folder):
    table = "path,subject,date\na.nii,s,01/02/2020\nb.nii,{},02/01/2020\n"
    assert len(read(write(folder / "t.csv", table.format("t"))).table) == 2
    with pytest.raises(AlveusError, match=r"line 2.*01/02/2020.*--date-order"):
        read(write(folder / "t.csv", table.format("s")))
    assert list(read(folder / "t.csv", date_order="dmy").table["visit"]) == [1, 0]


def test_a_numeric_id_is_one_person_in_each_of_a_spreadsheets_formats(folder):
    table = write(folder / "t.csv", "path;ID\na.nii;4005\nb.nii;4.005\nc.nii;4,005E+03\n")
    assert set(read(table).table["subject"]) == {"4005"}


def test_coded_sexes_are_not_guessed(folder):
    cohort = read(write(folder / "t.csv", "path,sex,age\na.nii,1,999\n"))
    assert (cohort.table["sex"][0], cohort.table["age"].isna()[0], len(cohort.notes)) == ("", True, 2)
    assert lines(read(write(folder / "t.csv", 'path,"SEX_ID (1=m, 2=f)"\na.nii,2\n')), "sex") == [("F",)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "no rows"),
        ("subject,label\ns,AD\n", "no path column.*--labels"),
        ("path,label\nnowhere.nii,AD\n", "None of the scans.*relative to the table"),
        ("path,label\nscans/a, é.nii,AD\n", "line 2, has 3 cells"),
        ('path,label,note\na.nii,AD,"oops\nb.nii,CN,\n', "line 2, has a quotation mark"),
        ("path,label\na.nii,AD\na.nii,CN\n", "line 3, lists a.nii again"),
        ("path,subject,session,label\na.nii,s,1,AD\nb.nii,s,1,CN\n", "two labels.*line 2.*line 3"),
        ("path,subject\na.nii,1.23E+11\n", "rounded the ID"),
        ("path,modality\na.nii,T2\n", "line 2: the modality is 'T2'"),
    ],
)
def test_a_faulty_table_gets_the_line_and_the_cause(folder, table, message):
    with pytest.raises(AlveusError, match=message):
        read(write(folder / "t.csv", table))


def test_inputs_of_all_kinds_mix_and_a_missing_scan_stays_a_row(folder):
    table = write(folder / "t.csv", "path,label\na.nii,AD\ngone.nii,CN\n")
    cohort = read_inputs([folder / "lost.nii", table, folder / "other", folder / "mwp1x.nii"], ReadOptions())
    expected = [folder / "lost.nii", "a.nii", "gone.nii", folder / "other/b.nii", folder / "mwp1x.nii"]
    assert list(cohort.table["path"]) == list(map(str, expected))
    assert lines(cohort, "modality", "space", "visit")[3:] == [("", "", 3), ("GM", "MNI", 4)]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is an address-space limit")
def test_table_limits_hold_under_a_memory_cap(tmp_path):
    with (tmp_path / "bytes.csv").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    write(tmp_path / "cells.csv", "path,x\n" + "ab," * 5_000_001)
    write(tmp_path / "rows.csv", "path\n" + "a\n" * (MAX_ROWS + 1))
    with zipfile.ZipFile(tmp_path / "zipped.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "")
        archive.filelist[0].file_size = 2**30
    script = """
import resource, sys
from pathlib import Path
import bs4, openpyxl
from alveus.cohort.sheets import AlveusError, read_sheet
cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        read_sheet(path)
    except AlveusError as error:
        print(str(error).split(". ")[0].split()[-1])
"""
    said = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True
    )
    assert said.stdout.split() == ["bytes", "cells", "rows", "bytes"]


HEADINGS = "path subject ID label DX date age sex session pet fold space RID VISCODE DIAGNOSIS"
HEADINGS += " DX_bl CDR Hand days DOB"
CELLS = "a.nii b.nii s 7 007 AD cn MCI 1 -4 m12 bl 2020-01-31 1/2/20 31/31/31 1e99 =1+1 ../x"
CELLS += " OAS1_0001_MR1 ~x ² \0"
ANY_CELL = st.sampled_from([*CELLS.split(), ""]) | st.text(max_size=5)
ANY_TABLE = st.lists(st.sampled_from(HEADINGS.split()), min_size=1, max_size=5, unique=True).flatmap(
    lambda header: st.lists(st.tuples(*[ANY_CELL] * len(header)), max_size=4).map(
        lambda rows: [header, *rows]
    )
)


@settings(max_examples=70, derandomize=True, deadline=None, database=None)
@given(ANY_TABLE, st.sampled_from(["listed", "labels", "conversion"]), st.binary(max_size=3))
def test_any_table_ends_in_a_cohort_or_a_clear_error(folder, rows, use, tail):
    if use == "listed":
        rows = [
            [name, *row] for name, row in zip(["file", "a.nii", "b.nii", "c.nii", "d"], rows, strict=False)
        ]
    (table := folder / "any.csv").write_bytes(text(rows).encode() + tail)
    options = {"labels": table, "conversion": 12 if use == "conversion" else None}
    try:
        cohort = read(table) if use == "listed" else read(folder, **options)
    except AlveusError as error:
        assert "any.csv" in str(error) or str(folder) in str(error) or "--conversion" in str(error)
    else:
        assert (cohort.table.groupby("visit")["subject"].nunique() == 1).all()
