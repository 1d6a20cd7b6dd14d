import pytest

import alveus
from alveus.runtime.errors import AlveusError


def test_the_demo_goes_from_raw_pairs_to_an_explained_prediction(tmp_path):
    result = alveus.demo(tmp_path, controls=4, jobs=1)
    assert result.run.failed.empty
    assert result.run.scores.loc["linear", "people"] == 12
    assert result.run.scores.loc["linear", "auc"] > 0.75
    assert "synthetic" in result.run.report.read_text().lower()
    (patient,) = result.predictions.itertuples()
    assert patient.p_AD > patient.p_CN
    assert len(list(result.prediction_folder.glob("*_explanation*.nii.gz"))) == 2


def test_the_demo_overwrites_nothing_of_the_users(tmp_path):
    (tmp_path / "run").mkdir()
    with pytest.raises(AlveusError, match="other work"):
        alveus.demo(tmp_path)
