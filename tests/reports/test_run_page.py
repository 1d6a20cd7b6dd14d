import base64
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from alveus.evaluation.comparison import shuffled_control
from alveus.evaluation.metrics import score
from alveus.reports.page import chart, picture
from alveus.reports.run_figures import FALSE_ALARMS, roc_curve
from alveus.reports.run_page import MeanExplanation, MethodResult, RunPage, write_run_page
from tests.tables import make_predictions, make_rows

MARKUP = "<i id=x>$\\oops${{7*7}}"
CLASSES = ("CN", "MCI", MARKUP)


def result(name, rows, classes, strength, seed=0, **more):
    predictions = make_predictions(rows.assign(fold=rows.index % 5 + 1), classes, strength, seed)
    return MethodResult(name, predictions, score(predictions, classes), **more)


@pytest.fixture(scope="module")
def full_page(tmp_path_factory):
    rows = make_rows(dict.fromkeys(CLASSES, 30), visits=2).replace({"site": {"west": MARKUP}})
    history = [{"epoch": n, "train_loss": 1 / n, "validation_loss": 1, "validation_auc": 0.7} for n in (1, 2)]
    listed = pd.DataFrame({"path": [MARKUP + "long" * 40] * 5000, "reason": MARKUP})
    explanation = MeanExplanation(picture(np.zeros((4, 40), np.uint8)), MARKUP, pd.DataFrame({MARKUP: [0.5]}))
    methods = [
        result("network", rows, CLASSES, 2, 1, histories=[history] * 2, explanation=explanation),
        result("linear", rows, CLASSES, 2, 2, seconds=3, shuffled=shuffled_control(0.9, [0.46, 0.5])),
        result("age-sex", rows, CLASSES, 0.1, 3, notes=[MARKUP]),
    ]
    page = RunPage(MARKUP, CLASSES, rows, methods, synthetic=True, left_out=listed, merged=listed[:2])
    path = tmp_path_factory.mktemp("page") / "report.html"
    write_run_page(path, replace(page, notes=[MARKUP], facts={MARKUP: MARKUP}))
    return page, path


def test_the_page_gives_the_scores_and_says_what_is_within_noise(full_page):
    page, path = full_page
    text = path.read_text()
    for method in page.methods:
        assert "<b>{value:.2f}</b> <small>{low:.2f} to {high:.2f}".format(**method.metrics["auc"]) in text
    assert re.search(r"network and linear differ by \S+ in AUC, which is within noise", text)
    assert re.search(r"age-sex scores \S+ lower in AUC than linear", text)
    assert "mean AUC of <b>0.48</b>" in text
    assert text.count("not a medical device") == text.count("Synthetic data") == 1


def test_the_page_is_one_light_file_in_which_text_stays_text(full_page):
    text = full_page[1].read_text()
    assert "<i id=x>" not in text
    assert "&lt;i id=x&gt;$\\oops${{7*7}}" in text
    assert set(re.findall(r'(?:src|href)="(.{5})', text)) == {"data:"}
    assert len(text) < 300_000


def test_the_page_fits_a_phone_and_a_desktop(full_page):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=chromium).new_page()
        tab.goto(full_page[1].as_uri())
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for width in (360, 700, 1280):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_a_bare_cohort_of_one_class_can_be_reported(tmp_path):
    rows = make_rows({"CN": 4}).assign(age=np.nan, sex="", site="", quality=np.nan)
    methods = [result(name, rows, ("CN", "AD"), 1) for name in ("network", "linear")]
    write_run_page(
        tmp_path / "page.html", RunPage("clinic", ("CN", "AD"), rows, methods, evaluated_run="run")
    )
    text = (tmp_path / "page.html").read_text()
    assert "Nobody starts in class AD" in text
    assert not re.search(r"\bnan\b|Synthetic|ROC", text)


def test_the_area_under_the_drawn_curve_is_the_auc():
    predictions = make_predictions(make_rows({"CN": 70, "AD": 30}), ("CN", "AD")).round(1)
    area = np.trapezoid(roc_curve(predictions, ("CN", "AD")), FALSE_ALARMS)
    assert area == pytest.approx(roc_auc_score(predictions["label"] == "AD", predictions["p_AD"]), abs=0.003)


def test_charts_do_not_read_names_as_mathematics():
    source = chart(lambda figure: figure.suptitle("$\\oops$"), 2, 1)
    assert b"$\\oops$" in base64.b64decode(source.partition(",")[2])
