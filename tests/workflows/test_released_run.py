"""saved-run is a run of format 1 on synthetic gray-matter maps. Never make it anew: it must keep working."""

from pathlib import Path

import pytest

import alveus

RUN = Path(__file__).parent / "saved-run"


@pytest.mark.parametrize(("method", "expected"), [("linear", 0.69419), ("age-sex", 0.83435)])
def test_a_released_run_predicts_what_it_did(method, expected, tmp_path):
    found = alveus.predict(RUN, RUN / "synthetic-map.nii.gz", tmp_path, method=method, age=80, sex="F")
    assert found["status"][0] == "ok"
    assert found["p_AD"][0] == pytest.approx(expected, abs=1e-4)
    assert (tmp_path / "synthetic-map.html").exists()
