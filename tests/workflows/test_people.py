import shutil
from functools import cache

import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import alveus
from alveus.anatomy.synthetic import synthetic_gray_matter
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.imaging.write import write_volume
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.workflows.audit import audit
from tests.cohorts import read, rewritten
from tests.slices import stack_of_slices

SPECK = Image.fromarray(np.pad(np.full((3, 3), 200, np.uint8), 30))  # as above the top of a head


@cache
def pictures(person):
    return [Image.fromarray((255 * plane).astype(np.uint8)) for plane in stack_of_slices(person, 6)]


def class_folders(folder, levels, people=range(10)):
    """A published set: names that say nothing, and each person's last slice in test."""
    names, truth = iter(np.random.default_rng(0).permutation(1000)), {}
    for person in people:
        for level in levels:
            path = f"{'test' if level == 5 else 'train'}/{('CN', 'AD')[person % 2]}/{next(names)}.png"
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            pictures(person)[level].save(folder / path)
            truth[path] = person
    return truth


def table_of(folder):
    return read_cohort(folder, ReadOptions()).table


def test_a_folder_of_slices_trains_by_person_and_its_people_are_known_again(tmp_path):
    truth = class_folders(tmp_path / "set", range(6))
    SPECK.save(tmp_path / "set/train/AD/blank.png")
    pictures(99)[0].save(tmp_path / "set/train/CN/stray.png")
    run = alveus.train(tmp_path / "set", tmp_path / "run", folds=3)
    folds = read(run.folder / "folds.tsv")
    assert set(folds["path"]) == set(truth)
    assert (
        len(folds.assign(path=folds["path"].map(truth)).drop_duplicates()) == folds["subject"].nunique() == 10
    )
    assert run.metrics["linear"]["all_visits"]["visits"] == 10
    assert "10 of the 10 in test are also in train" in run.report.read_text()
    assert "stray.png" in run.report.read_text()

    checked = alveus.check(tmp_path / "set", tmp_path / "cohort.tsv")
    assert (checked.pairs["path"].map(truth) == checked.pairs["other_path"].map(truth)).sum() == 50
    assert "train and test folders share people" in str(checked)
    assert read(tmp_path / "cohort.tsv")["subject"].value_counts().tolist() == [6] * 10 + [2]

    others = class_folders(tmp_path / "others", range(2, 5), range(8, 14))
    scored = alveus.evaluate(run.folder, tmp_path / "others", tmp_path / "scores")
    assert set(scored.predictions()["path"].map(others)) == {10, 11, 12, 13}


def test_pictures_that_cannot_be_linked_need_the_users_word(tmp_path):
    for path in class_folders(tmp_path / "set", [0]):  # copies are no sign that the people were found
        Image.open(tmp_path / "set" / path).transpose(0).save(tmp_path / "set" / f"{path}.jpg", quality=95)
    with pytest.raises(AlveusError, match="subject column, or state with --independent"):
        alveus.train(tmp_path / "set", tmp_path / "run", folds=3)
    assert set(audit(table_of(tmp_path / "set"), Compute(1)).rows["subject"]) == {""}
    run = alveus.train(tmp_path / "set", tmp_path / "run", folds=3, independent=True)
    assert read(run.folder / "folds.tsv").groupby("subject").size().tolist() == [2] * 10


def test_an_id_for_each_slice_does_not_hide_the_people_and_blanks_join_nobody(tmp_path):
    truth = class_folders(tmp_path, range(6))
    SPECK.save(tmp_path / "blank.png")
    (tmp_path / "train/CN/broken.png").write_text("no picture")
    table = table_of(tmp_path / "train").assign(subject=lambda rows: rows["path"])
    blanks = table[:20].assign(file=str(tmp_path / "blank.png"))
    found = audit(pd.concat([table, blanks], ignore_index=True), Compute(1))
    people = ("train/" + table["path"]).map(truth)
    assert found.rows["subject"][:51].groupby(people).nunique().max() == 1
    assert found.rows["subject"].drop(table.index[people.isna()]).nunique() == 10
    assert found.failed["path"].tolist() == ["CN/broken.png"]


def test_a_copy_and_a_mirrored_copy_under_new_ids_share_their_twins_fold(maps_cohort, tmp_path):
    table = read(maps_cohort)
    image = nibabel.load(maps_cohort.parent / table["path"][1])
    nibabel.Nifti1Image(image.get_fdata()[::-1], image.affine).to_filename(tmp_path / "mirrored.nii")
    shutil.copy(maps_cohort.parent / table["path"][0], tmp_path / "copy.nii.gz")
    twins = table[:2].assign(path=["copy.nii.gz", "mirrored.nii"], subject=["x", "y"])
    cohort = rewritten(maps_cohort, tmp_path, lambda rows: pd.concat([rows, twins]))
    run = alveus.train(cohort, tmp_path / "run", folds=4)
    folds = read(run.folder / "folds.tsv")[["subject", "fold"]]
    assert folds[-2:].to_numpy().tolist() == folds[:2].to_numpy().tolist()
    assert folds["subject"].nunique() == 16
    assert "synthetic-001 = x" in run.report.read_text()
    assert set(read(run.folder / "merged.tsv")["other_subject"]) == {"x", "y"}

    def fixed(rows):
        return pd.concat([rows.assign(fold=rows["subject"].str[-2:].astype(int) % 3), twins.assign(fold=0)])

    with pytest.raises(AlveusError, match="more than one fold"):
        alveus.train(rewritten(maps_cohort, tmp_path, fixed), tmp_path / "fixed")


def test_evaluate_leaves_out_whom_the_run_has_seen(maps_cohort, maps_run, tmp_path):
    for seed in range(5):
        write_volume(tmp_path / f"{seed}.nii.gz", synthetic_gray_matter(seed, spacing=4))

    def cohort(ids):
        def change(rows):
            new = rows[:5].assign(path=[f"{seed}.nii.gz" for seed in range(5)], subject=ids, session="1")
            return pd.concat([new, rows[:1].assign(subject="renamed")])

        return rewritten(maps_cohort, tmp_path, change)

    def scored(run, ids):
        result = alveus.evaluate(run, cohort(ids), tmp_path / "out")
        return result.predictions()["subject"].tolist(), result.report.read_text()

    subjects, report = scored(maps_run.folder, ["a", "b", "c", "d", "synthetic-005"])
    assert subjects == ["a", "b", "c", "d"]
    assert "trained on them: 2 of 6 people" in report
    assert len(read(tmp_path / "out/left_out.tsv")) == 2
    numbered = [f"synthetic-00{number}" for number in range(1, 6)]  # another study's numbers
    assert scored(maps_run.folder, numbered)[0] == numbered

    model = shutil.copytree(maps_run.folder / "linear/model", tmp_path / "sent")
    subjects, report = scored(model, list("abcde"))
    assert len(subjects) == 6
    assert "was not checked" in report
    with pytest.raises(AlveusError, match="trained on everyone"):
        alveus.evaluate(maps_run.folder, maps_cohort, tmp_path / "again")


def test_the_audit_names_a_confound_and_says_when_it_did_not_look(maps_cohort):
    table = table_of(maps_cohort)
    notes = "\n".join(audit(table.assign(site=table["label"]), Compute(1), images=False).notes)
    assert "Confounded: site alone predicts the label (AUC 1.00" in notes
    assert "were not compared" in notes


def test_the_audit_finds_exact_copies_without_preparing_raw_scans(maps_cohort):
    table = table_of(maps_cohort).assign(modality="T1", space="native")
    found = audit(pd.concat([table, table[:1].assign(subject="x")], ignore_index=True), Compute(1))
    assert found.pairs[["subject", "other_subject"]].to_numpy().tolist() == [["synthetic-001", "x"]]
