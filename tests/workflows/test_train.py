import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import alveus
from alveus.runtime.errors import AlveusError
from alveus.workflows.run_folder import alone_in
from tests.cohorts import read, rewritten


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_run_folder_holds_what_the_manual_says(maps_run, maps_cohort):
    folds = read(maps_run.folder / "folds.tsv")
    assert folds["path"].tolist() == read(maps_cohort)["path"].tolist()
    assert (folds.groupby("subject")["fold"].nunique() == 1).all()
    assert maps_run.methods == ("linear", "age-sex")
    for name in maps_run.methods:
        predictions = read(maps_run.folder / name / "predictions.tsv")
        assert list(predictions) == ["path", "subject", "fold", "label", "predicted", "p_CN", "p_AD"]
        assert predictions[["path", "subject", "fold"]].equals(folds)
    assert json.loads((maps_run.folder / "run.json").read_text())["finished"]


def test_the_scores_are_those_of_each_persons_first_visit(maps_run):
    first = maps_run.predictions().drop_duplicates("subject")
    scores = maps_run.scores.loc["linear"]
    assert scores["auc"] == pytest.approx(roc_auc_score(first["label"] == "AD", first["p_AD"]))
    assert scores["balanced_accuracy"] == balanced_accuracy_score(first["label"], first["predicted"])
    assert scores["auc"] > 0.9


def test_a_model_holds_no_pickle_and_names_nobody(maps_run):
    for path, content in files(maps_run.folder / "linear/model").items():
        assert path.suffix in (".json", ".safetensors")
        assert b"synthetic-0" not in content and str(maps_run.folder.parent).encode() not in content


def test_a_folds_labels_have_no_part_in_its_predictions(maps_run, maps_cohort, tmp_path):
    before = maps_run.predictions()
    tested = before["fold"] == 1

    def swap(table):
        swapped = table["label"].map({"CN": "AD", "AD": "CN"})
        return table.assign(fold=before["fold"], label=table["label"].mask(tested, swapped))

    after = alveus.train(rewritten(maps_cohort, tmp_path, swap), tmp_path / "run").predictions()
    np.testing.assert_allclose(after["p_AD"][tested], before["p_AD"][tested], atol=1e-5)
    assert not np.allclose(after["p_AD"][~tested], before["p_AD"][~tested], atol=0.01)


def test_bad_scans_fail_alone_with_their_cause(maps_cohort, tmp_path):
    (tmp_path / "cut.nii.gz").write_bytes(next(maps_cohort.parent.glob("scans/*")).read_bytes()[:2000])

    def add(table):
        bad = table.iloc[:2].assign(path=["cut.nii.gz", "absent.nii.gz"], subject=["x", "y"])
        return pd.concat([table, bad])

    run = alveus.train(rewritten(maps_cohort, tmp_path, add), tmp_path / "run", folds=2)
    assert set(run.failed["path"]) == {"cut.nii.gz", "absent.nii.gz"}
    assert len(run.predictions()) == len(read(maps_cohort))
    assert "cut.nii.gz" in run.report.read_text()


def test_a_finished_run_is_replaced_only_when_asked(maps_run, maps_cohort, tmp_path):
    run = shutil.copytree(maps_run.folder, tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    before = files(run)
    assert alveus.train(maps_cohort, run, folds=4).scores.equals(maps_run.scores)
    for change in [{"seed": 1}, {"set": ["smoothing=8"]}, {"classes": "AD,CN"}]:
        with pytest.raises(AlveusError, match="--overwrite"):
            alveus.train(maps_cohort, run, folds=4, **change)
    with pytest.raises(AlveusError, match="overwritten"):
        alveus.evaluate(run, maps_cohort, run)
    assert files(run) == before

    ageless = rewritten(maps_cohort, tmp_path, lambda table: table.drop(columns=["age", "sex"]))
    assert alveus.train(ageless, run, folds=2, overwrite=True).methods == ("linear",)
    assert (run / "notes.txt").exists() and not (run / "age-sex").exists()
    assert len(list(run.glob("linear/model/fold-*"))) == 2


def test_a_damaged_run_can_be_overwritten_but_not_a_newer_one(maps_run, maps_cohort, tmp_path):
    run = shutil.copytree(maps_run.folder, tmp_path / "run")
    (run / "run.json").write_text('{"format": 99}')
    with pytest.raises(AlveusError, match="Upgrade"):
        alveus.train(maps_cohort, run, folds=2, overwrite=True)
    (run / "run.json").write_text('{"form')
    with pytest.raises(AlveusError, match=r"damaged.*--overwrite"):
        alveus.train(maps_cohort, run, folds=2)
    alveus.train(maps_cohort, run, folds=2, overwrite=True)
    assert len(list(run.glob("linear/model/fold-*"))) == 2


def test_two_commands_cannot_share_a_run(maps_cohort, tmp_path):
    with alone_in(tmp_path), pytest.raises(AlveusError, match="Another alveus"):
        alveus.train(maps_cohort, tmp_path)


def test_repeats_use_other_folds_and_shuffles_are_reported(maps_cohort, tmp_path):
    run = alveus.train(maps_cohort, tmp_path, folds=2, repeats=2, shuffles=2)
    folds = run.predictions().pivot(index="path", columns="repeat", values="fold")
    assert (folds[1] != folds[2]).any()
    assert "shuffled" in run.report.read_text().lower()


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda table: table, {"folds": 9}, "8 people"),
        (lambda table: table.assign(label="CN"), {}, "two classes"),
        (lambda table: table.assign(fold=np.arange(len(table)) % 2), {}, "more than one fold"),
        (lambda table: table.assign(modality=["FDG"] + ["GM"] * (len(table) - 1)), {}, "mixes"),
        (lambda table: table, {"pairs": True}, "pet column"),
    ],
)
def test_an_impossible_cohort_is_refused_before_any_work(maps_cohort, tmp_path, change, options, words):
    cohort = rewritten(maps_cohort, tmp_path, change)
    with pytest.raises(AlveusError, match=words):
        alveus.train(cohort, tmp_path / "run", cache=tmp_path / "cache", **options)
    assert list(tmp_path.iterdir()) == [cohort]


def test_real_pet_scores_as_published(real_data, tmp_path):
    scores = alveus.train(real_data / "cdi-fdg-pet/cohort.tsv", tmp_path).scores["auc"]
    assert 0.91 <= scores["linear"] < 0.98
    assert scores["age-sex"] == pytest.approx(0.76, abs=0.03)
