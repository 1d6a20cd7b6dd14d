import subprocess
import sys

import pytest

from alveus.cli.main import run
from tests.cohorts import read
from tests.full_disk import files_of_at_most


def test_help_imports_nothing_heavy():
    script = "import sys; from alveus.cli.main import run; run(['train', '--help']); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--folds" in output
    assert not {"numpy", "torch", "pandas"} & set(output.split())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train absent.tsv --out run", "absent.tsv"),
        ("train absent.tsv", "--out"),
        ("train absent.tsv --out run --folds 1", "--folds"),
        ("train absent.tsv --out run --folds few", "few"),
        ("predict absent scan.nii --out out", "neither a run nor a model"),
        ("methods lineer", "Did you mean"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(arguments, words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(arguments.split()) == 2
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_failed_scan_gives_status_1_and_is_listed(maps_run, maps_cohort, tmp_path, capsys):
    scan = maps_cohort.parent / read(maps_cohort)["path"][0]
    command = ["predict", str(maps_run.folder), "--out", str(tmp_path), "--no-report", str(scan)]
    assert run(command) == 0
    assert run([*command, "absent.nii"]) == 1
    assert "Failed: absent.nii" in capsys.readouterr().err


def test_a_full_disk_is_named_and_the_same_command_resumes(maps_run, maps_cohort, tmp_path, capsys):
    command = ["train", str(maps_cohort), "--out", str(tmp_path), "--folds", "4"]
    for size, more in [(100_000, ["--cache", str(tmp_path / "empty")]), (100_000, []), (1_000_000, [])]:
        with files_of_at_most(size):
            assert run([*command, "--jobs", "1", *more]) == 2
        assert "disk is full" in capsys.readouterr().err
    assert run(command) == 0
    assert read(tmp_path / "linear/predictions.tsv").equals(read(maps_run.folder / "linear/predictions.tsv"))
