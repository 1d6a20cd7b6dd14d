import re
import subprocess
import sys
from dataclasses import asdict, replace

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import alveus
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_inputs
from alveus.explain.explainers import EXPLAINERS
from alveus.methods.classifier import Classifier
from alveus.methods.registry import find_method
from alveus.methods.settings import with_settings
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.workflows.applying import admit
from alveus.workflows.controls import Baseline, Controls
from alveus.workflows.run_folder import open_models
from alveus.workflows.saved_model import Model, save_model
from tests.cases import LEFT_HIPPOCAMPUS, write_one_sided
from tests.tiny import tiny_settings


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
    for_disease = re.findall(r"<span>([^<]*)</span>\s*<span class=.meter.*\s*<span>\+", page)
    assert "Left hippocampus" in for_disease and "Right hippocampus" not in for_disease
    assert "the average of all its people stands in" in page  # as the run has eight controls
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


def test_irbwsa_vit_is_explained_by_lime_unasked(pictures, tmp_path):
    """Its weights are random, under the card of a model that was trained."""
    run, folder = pictures
    method = find_method("irbwsa-vit")
    method = with_settings(method, tiny_settings(method) | {"networks": "vit"})
    card = replace(open_models(run.folder)[0].card, method="irbwsa-vit", settings=asdict(method))
    model = Model(tmp_path / "model", replace(card, shapes=[(16, 16, 1)]), method)
    Classifier(method.build(card.task)).save(weights := tmp_path / "weights.safetensors")
    scans = admit(read_inputs([folder / "cohort.tsv"], ReadOptions()).table, model, Compute(1)).scans
    save_model(model, [weights], scans)
    Controls.of(model, scans).save(model.folder)

    alveus.predict(model.folder, folder / "1.png", tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {"1_explanation.png"}
    assert EXPLAINERS["lime"].title in (tmp_path / "out/1.html").read_text()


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
        ({"explainer": "lime", "method": "age-sex"}, "does not look at the scan"),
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


@pytest.mark.parametrize("stated", [{"age": 70}, {"sex": "F"}])
def test_an_age_or_sex_is_not_given_to_scans_that_may_be_of_several_people(pictures, tmp_path, stated):
    run, folder = pictures
    with pytest.raises(AlveusError, match="one person"):
        alveus.predict(run.folder, [folder / "0.png", folder / "1.png"], tmp_path, report=False, **stated)
    table = tmp_path / "one.tsv"
    table.write_text(f"path\tsubject\tsession\n{folder}/0.png\ta\tM00\n{folder}/2.png\ta\tM12\n")
    assert len(alveus.predict(run.folder, table, tmp_path / "out", report=False, **stated)) == 2


def test_an_empty_map_says_so_and_lists_no_regions(maps_run, one_sided, tmp_path, monkeypatch):
    monkeypatch.setitem(
        EXPLAINERS, "pattern", replace(EXPLAINERS["pattern"], shares=lambda case: case.zeros())
    )
    alveus.predict(maps_run.folder, one_sided, tmp_path)
    page = (tmp_path / "left.html").read_text()
    assert "The map is empty" in page and "weighed most" not in page and "strongest evidence" not in page


def test_regions_and_a_forest_have_maps(maps_cohort, one_sided, tmp_path):
    methods = ["regions", "random-forest"]
    run = alveus.train(maps_cohort, tmp_path / "run", method=methods, folds=2, set={"trees": 30}, jobs=1)
    report = run.report.read_text()
    assert report.count('alt="The mean explanation"') == 3 and report.count("Occlusion: ") == 1
    alveus.predict(run.folder, one_sided, tmp_path / "out", method="regions")
    page = (tmp_path / "out/left.html").read_text()
    assert (
        re.search(r"weighed most, in log-odds of AD</h3>.*?<span>(.*?)<", page, re.S)[1] == "Left hippocampus"
    )
    assert (tmp_path / "out/left_explanation.nii.gz").exists()


def test_a_model_outlives_a_mean_map_that_runs_out_of_memory(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr("alveus.workflows.run_explanation.mean_evidence", lambda *_: torch.empty(2**60))
    run = alveus.train(pictures[1] / "cohort.tsv", tmp_path / "run", folds=2)
    assert "There is no mean map" in run.report.read_text()
    assert alveus.predict(run.folder, pictures[1] / "1.png", tmp_path / "out")["predicted"][0] == "AD"


@pytest.mark.parametrize(
    ("people", "controls", "baseline", "averaged"),
    [(16, 10, Baseline.CONTROLS, 10), (16, 9, Baseline.EVERYBODY, 16), (9, 5, Baseline.BLANK, 0)],
)
def test_a_saved_average_is_of_ten_people_who_weigh_alike_or_of_nobody(
    pictures, tmp_path, people, controls, baseline, averaged
):
    (model,) = open_models(pictures[0].folder)
    scans = admit(read_inputs([pictures[1] / "cohort.tsv"], ReadOptions()).table, model, Compute(1)).scans
    each = np.array([scans.read(model.views, person)[0] for person in range(people)])
    rows = scans.rows[:people].assign(label=["CN"] * controls + ["AD"] * (people - controls))
    many = replace(scans, rows=pd.concat([rows, *[rows[:1]] * 300], ignore_index=True))  # of the first person
    Controls.of(model, many).save(tmp_path)
    saved = Controls.load(tmp_path)
    assert saved.baseline is baseline
    np.testing.assert_allclose(saved.average[0], each[:averaged].sum(0) / max(averaged, 1), atol=1e-5)
