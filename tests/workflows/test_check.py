import pytest
from pandas.testing import assert_frame_equal

from alveus.runtime.errors import AlveusError
from alveus.workflows.check import check
from tests.trees import UNIFORM, adni_name, read, touch, write

TABLE = """
    path,subject,label,age
    a.nii,=1+1,<script>,70.25
    b.nii,../x,CN,60
    c.nii,../x,CN,62
    d.nii,@z,n/a,
    gone.nii,w,CN,
"""


@pytest.fixture
def table(tmp_path):
    return write(touch(tmp_path / "in", "a.nii", "b.nii", "c.nii", "d.nii") / "t.csv", TABLE)


def test_people_and_scans_are_counted_by_label(table):
    result = check(table)
    assert result.counts.to_numpy().tolist() == [
        ["CN", 1, 2, 2],
        ["<script>", 1, 1, 1],
        ["(no label)", 1, 1, 1],
    ]
    assert result.rows_without_scan == ["gone.nii"]
    assert "Rows without a scan: 1\n  gone.nii" in str(result)


def test_what_was_skipped_and_unmatched_is_said(tmp_path):
    touch(tmp_path, "s1.nii", "s1_flair.nii", "s3.nii")
    said = str(check(tmp_path, labels=write(tmp_path / "t.csv", "ID,DX\ns1,AD\ns2,CN\n")))
    for part in (
        "but flair. (s1_flair.nii)",
        "Rows without a scan: 1\n  s2",
        "Scans without a row: 1\n  s3.nii",
    ):
        assert part in said


def test_pictures_without_ids_are_not_counted_as_people(tmp_path):
    result = check(touch(tmp_path, "AD/1.png", "AD/2.png", "CN/1.png"))
    assert result.counts.to_dict("list") == {"label": ["CN", "AD"], "scans": [1, 2]}
    assert "No person ID for 3 2D images" in str(result)


@pytest.mark.parametrize("name", ["far/away/c.tsv", "link/c.csv", "in/c.tsv"])
@pytest.mark.parametrize("layout", ["table", "ADNI", "pictures"])
def test_the_written_table_reads_back_the_same_from_anywhere(table, tmp_path, layout, name):
    (tmp_path / "far/away").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "far/away")
    source = table
    if layout == "ADNI":
        scans = [adni_name("002_S_0295", f"{year}-04-18", year) for year in (2006, 2008)]
        source = touch(tmp_path / "adni", *scans, adni_name("002_S_0295", "2006-05-01", 1, UNIFORM))
        write(source / "t.csv", "RID,VISCODE,EXAMDATE,DX_bl,DX,AGE\n295,bl,2006-05-09,EMCI,MCI,70\n")
    elif layout == "pictures":
        source = touch(tmp_path / "in", "x/train/AD/=1.png", "x/test/CN/ 2.png") / "x"
    before = check(source, out := tmp_path / name).table
    assert_frame_equal(read(out).table.drop(columns=["path", "pet"]), before.drop(columns=["path", "pet"]))
    assert layout != "table" or "'=1+1" in out.read_text()


def test_an_input_is_never_replaced(table):
    with pytest.raises(AlveusError, match="would replace"):
        check(table, table)
    assert "n/a" in table.read_text()
