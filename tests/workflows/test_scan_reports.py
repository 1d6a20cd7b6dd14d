import re
import subprocess
import sys

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import alveus
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_inputs
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.workflows.applying import admit
from alveus.workflows.controls import Controls
from alveus.workflows.run_folder import open_models
from tests.cases import LEFT_HIPPOCAMPUS, write_one_sided


@pytest.fixture(scope="module")
def one_sided(tmp_path_factory):
    return write_one_sided(tmp_path_factory.mktemp("new"))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Images that are wider than high. Patients have a dark patch at the top right."""
    folder, random, rows = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0), []
    for person in range(16):
        pixels = random.normal(150, 12, (60, 90))
        pixels[10:22, 62:78] -= 80 * (person % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{person}.png")
        rows.append({"path": f"{person}.png", "subject": person, "label": ("CN", "AD")[person % 2]})
    pd.DataFrame(rows).to_csv(folder / "cohort.tsv", sep="\t", index=False)
    return alveus.train(folder / "cohort.tsv", folder / "run", folds=2), folder


def peak_of(path):
    image = nibabel.load(path)
    values = image.get_fdata()
    return nibabel.affines.apply_affine(image.affine, np.unravel_index(values.argmax(), values.shape))


@pytest.mark.parametrize("explainer", [None, "occlusion"])
def test_the_saved_map_peaks_on_the_lesion_in_the_scans_own_space(maps_run, one_sided, tmp_path, explainer):
    alveus.predict(maps_run.folder, one_sided, tmp_path, explainer=explainer)
    assert {path.name for path in tmp_path.iterdir()} == {
        "predictions.tsv",
        "left.html",
        "left_explanation.nii.gz",
    }
    assert np.linalg.norm(peak_of(tmp_path / "left_explanation.nii.gz") - LEFT_HIPPOCAMPUS) < 12
    page = (tmp_path / "left.html").read_text()
    assert "Left hippocampus" in page and "Right hippocampus" not in page
    assert "Too few controls for percentiles" in page and "Percentile</th>" not in page


def test_a_linear_map_adds_up_to_the_log_odds_above_the_average_controls(maps_run, one_sided, tmp_path):
    alveus.predict(maps_run.folder, one_sided, tmp_path)
    image = nibabel.load(tmp_path / "left_explanation.nii.gz")
    total = image.get_fdata().sum() * np.prod(image.header.get_zooms()) / 1000

    (model,) = open_models(maps_run.folder)
    scans = admit(read_inputs([one_sided], ReadOptions()).table, model, Compute(1)).scans
    pair = torch.tensor(np.stack([*scans.read(model.views, 0), *Controls.load(model.folder).average]))
    scan, control = torch.stack([fold(pair) for fold in model.classifiers]).mean(0).diff().flatten().tolist()
    assert total == pytest.approx(scan - control, rel=0.03)


def test_a_picture_is_explained_by_a_picture(pictures, tmp_path):
    run, folder = pictures
    alveus.predict(run.folder, folder / "1.png", tmp_path, explainer="lime")
    pixels = np.asarray(Image.open(tmp_path / "1_explanation.png"), float)
    redness = pixels[..., 0] - pixels[..., 2]
    assert redness.shape == (60, 90)
    assert redness[10:22, 62:78].mean() > 5 * np.abs(redness[:, :45]).mean() + 30


def test_an_explanation_never_replaces_an_input(pictures, tmp_path):
    run, folder = pictures
    original, inputs = (folder / "1.png").read_bytes(), [tmp_path / "a.png", tmp_path / "a_explanation.png"]
    for path in inputs:
        path.write_bytes(original)
    with pytest.raises(AlveusError, match="is an input"):
        alveus.predict(run.folder, inputs, tmp_path)
    assert inputs[1].read_bytes() == original


def test_a_scan_without_an_answer_has_a_page_and_no_map(pictures, tmp_path):
    Image.fromarray(np.random.default_rng(1).integers(0, 255, (60, 90), np.uint8)).save(
        tmp_path / "noise.png"
    )
    (tmp_path / "noise_explanation.png").write_bytes(b"from an earlier model")
    alveus.predict(pictures[0].folder, tmp_path / "noise.png", tmp_path)
    assert "No answer is given" in (tmp_path / "noise.html").read_text()
    assert not (tmp_path / "noise_explanation.png").exists()


def test_the_run_report_ranks_the_regions_that_the_disease_changed(maps_run):
    ranked = re.findall(
        r"<tr><td>(.*?)</td>", maps_run.report.read_text().partition("What the model used")[2]
    )
    assert {"Left hippocampus", "Right hippocampus"} <= set(ranked[:6])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"explainer": "shap"}, "no explainer called 'shap'"),
        ({"explainer": "grad-cam"}, "no feature map"),
        ({"explainer": "lime", "report": False}, "--no-report makes none"),
    ],
)
def test_an_impossible_explanation_is_refused_before_any_work(maps_run, tmp_path, options, cause):
    with pytest.raises(AlveusError, match=cause):
        alveus.predict(maps_run.folder, tmp_path / "absent.nii.gz", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_predicting_imports_no_more_than_it_needs(maps_run, one_sided, tmp_path):
    script = """if True:
        import sys, alveus
        for report in (False, True):
            alveus.predict(*sys.argv[1:], report=report)
            watched = "alveus.explain alveus.reports matplotlib sklearn skimage captum nilearn".split()
            print([name for name in watched if name in sys.modules])
    """
    command = [sys.executable, "-c", script, maps_run.folder, one_sided, tmp_path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == ["[]", "['alveus.explain', 'alveus.reports']"]
