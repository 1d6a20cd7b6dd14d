import nibabel
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import alveus
from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from tests.cohorts import read, rewritten


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strangers")
    return write_synthetic_cohort(
        folder, 3, spacing=4, modality="GM", classes=["CN", "AD"], seed=5, compute=Compute(1)
    )


def test_each_scan_gets_an_answer_or_a_cause(maps_run, strangers, tmp_path):
    good = strangers.parent / read(strangers).query("label == 'AD'")["path"].iloc[0]
    image = nibabel.load(good)
    dim = image.get_fdata() * 0.4  # a sound map, but of far less gray matter than anyone had in training
    nibabel.Nifti1Image(dim, image.affine).to_filename(tmp_path / "odd.nii.gz")
    Image.new("L", (32, 32), 100).save(tmp_path / "flat.png")
    inputs = [tmp_path / "absent.nii", good, tmp_path / "odd.nii.gz", tmp_path / "flat.png"]

    found = alveus.predict(maps_run.folder, inputs, tmp_path / "out", report=False)
    assert found["status"].tolist() == ["failed", "ok", "warning", "failed"]
    assert found["predicted"].tolist() == ["", "AD", "", ""]
    assert found["p_AD"][2] == 0.5 and found["p_AD"][[0, 3]].isna().all()
    assert "unlike" in found["message"][2] and "2D image" in found["message"][3]
    assert read(tmp_path / "out/predictions.tsv")["status"].tolist() == found["status"].tolist()


def test_evaluate_scores_what_predict_says_of_strangers(maps_run, strangers, tmp_path):
    result = alveus.evaluate(maps_run.folder, strangers, tmp_path / "scores")
    said = alveus.predict(maps_run.folder, strangers, tmp_path / "said", report=False)
    np.testing.assert_allclose(result.predictions()["p_AD"], said["p_AD"], atol=1e-5)
    first = result.predictions("age-sex").drop_duplicates("subject")
    assert result.scores["auc"]["age-sex"] == pytest.approx(
        roc_auc_score(first["label"] == "AD", first["p_AD"])
    )
    assert result.report.exists()


def test_evaluate_asks_which_labels_are_which(maps_run, strangers, tmp_path):
    names = {"CN": "group a", "AD": "group b"}
    renamed = rewritten(strangers, tmp_path, lambda table: table.assign(label=table["label"].map(names)))
    with pytest.raises(AlveusError, match="--classes CN=LABEL,AD=LABEL"):
        alveus.evaluate(maps_run.folder, renamed, tmp_path / "out")
    result = alveus.evaluate(maps_run.folder, renamed, tmp_path / "out", classes="CN=group a,AD=group b")
    assert result.predictions()["label"].tolist() == read(strangers)["label"].tolist()
