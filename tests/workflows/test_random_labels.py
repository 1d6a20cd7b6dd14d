"""With labels that mean nothing an honest score is chance, however well a model can recognise people."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from alveus.anatomy.synthetic import synthetic_gray_matter
from alveus.imaging.write import write_volume
from alveus.methods.linear import Linear
from alveus.training import logistic
from tests.random_labels import grouped_study, random_label_auc
from tests.slices import stack_of_slices

COARSE = Linear(pixels=16, spacing=8)


def slices_without_ids(folder):
    for person in range(60):
        for level, plane in enumerate(stack_of_slices(person, 3)):
            Image.fromarray((255 * plane).astype(np.uint8)).save(folder / f"{person}-{level}.png")
            yield {"path": f"{person}-{level}.png", "person": person}


def repeat_scans_under_new_ids(folder):
    for person, scan in np.ndindex(30, 2):
        write_volume(folder / f"{person}-{scan}.nii.gz", synthetic_gray_matter(person, spacing=4, scan=scan))
        yield {
            "path": f"{person}-{scan}.nii.gz",
            "person": person,
            "subject": f"{person}-{scan}",
            "modality": "GM",
        }


@pytest.mark.parametrize("write", [slices_without_ids, repeat_scans_under_new_ids])
def test_twenty_draws_of_random_labels_score_chance(write, tmp_path, monkeypatch):
    monkeypatch.setattr(
        logistic, "STRENGTHS", logistic.STRENGTHS[-3:-2]
    )  # quick, and weak enough to memorise
    monkeypatch.setattr(logistic, "INNER_FOLDS", 2)
    table = pd.DataFrame(write(tmp_path))
    people = table.pop("person").to_numpy()
    table.assign(label=np.where(people % 2, "AD", "CN")).to_csv(tmp_path / "cohort.csv", index=False)
    study = grouped_study(tmp_path / "cohort.csv", COARSE)
    assert study.scans.rows["subject"].nunique() == people.max() + 1
    scores = [random_label_auc(study, people, seed, tmp_path, COARSE, folds=2) for seed in range(20)]
    assert 0.45 < np.mean(scores) < 0.55

    each_alone = study.scans.rows.assign(subject=study.scans.rows["path"], visit=np.arange(len(people)))
    leaky = replace(study, scans=replace(study.scans, rows=each_alone))
    assert random_label_auc(leaky, people, 0, tmp_path, COARSE) > 0.8
