import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alveus.runtime.files import output_names, read_json, whole, write_json, write_table


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match="full"), whole(tmp_path / "a.txt") as partial:
        partial.write_text("ne")
        raise OSError("full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old"}


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "-4", "007", "a\tb"]
    write_table(tmp_path / "t.tsv", pd.DataFrame({"=x": cells, "y": -1.5}))
    with (tmp_path / "t.tsv").open(newline="") as stream:
        first, second = zip(*csv.reader(stream, delimiter="\t"), strict=True)
    assert first == ("'=x", "'=1+1", "'@SUM(A1)", "'-2+3", "-4", "007", "a\tb")
    assert set(second[1:]) == {"-1.5"}


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a.json", {"missing": float("nan"), "counts": np.arange(2)})
    assert read_json(tmp_path / "a.json") == {"missing": None, "counts": [0, 1]}


def test_names_lose_their_extensions_and_stay_apart():
    paths = ["a/t1.nii.gz", "b/T1.nii", "t1_2.mgz", "v1.2 é.nii.gz", "report.nii"]
    assert output_names(paths) == ["t1", "T1_2", "t1_2_2", "v1.2 é", "report_2"]


@settings(derandomize=True, database=None, max_examples=100)
@given(st.lists(st.text("ab./\\ :A", max_size=5), max_size=6))
def test_no_name_steers_a_path_or_collides(paths):
    names = output_names(paths)
    assert len({name.lower() for name in names}) == len(paths)
    assert all(name.strip(".") and not set(name) & set("/\\:") for name in names)
