"""Every kind of page in headless Chromium, made by its own verb from a cohort whose names are markup."""

import shutil

import pytest

import alveus
from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.runtime.compute import Compute
from tests.cases import LEFT_HIPPOCAMPUS, write_one_sided
from tests.cohorts import read

HOSTILE = "</script><b id=injected>'\"{{7*7}}"
FILE_NAME = "<img id=injected src=x>"
CENTRE_OF_RED = """canvas => {
    const {data, width, height} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let sum = 0, across = 0;
    for (let at = 0; at < width * height; at++) {
        const red = Math.max(data[4 * at] - data[4 * at + 2], 0);
        sum += red;
        across += red * (at % width) / width;
    }
    return sum && across / sum;
}"""


def renamed(table):
    return table.assign(label=table["label"].replace("AD", HOSTILE), subject=HOSTILE + table["subject"])


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser):
    """It fails the test on any console error, or any request beyond the page itself."""
    tab, faults = browser.new_page(), []
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("pageerror", faults.append)
    tab.on("request", lambda asked: asked.is_navigation_request() or faults.append(asked.url[:80]))
    yield tab
    tab.close()
    assert faults == []


@pytest.fixture(scope="module")
def pages(browser, maps_cohort, tmp_path_factory):
    out = tmp_path_factory.mktemp("pages")
    made = {"spacing": 5, "modality": "GM", "pet": True, "compute": Compute(1)}
    cohort = write_synthetic_cohort(out / "cohort", {"CN": 20, "AD": 6}, seed=5, **made)
    renamed(read(cohort)).to_csv(cohort, sep="\t", index=False)
    run = alveus.train(cohort, out / "run", folds=2, classes=["CN", HOSTILE], jobs=1)

    new = write_synthetic_cohort(out / "new", 2, seed=6, classes=["CN", "AD"], **made)
    rows = renamed(read(new))
    (new.parent / rows["path"].iloc[-1]).rename(new.parent / f"{FILE_NAME}.nii.gz")
    rows.loc[rows.index[-1], "path"] = f"{FILE_NAME}.nii.gz"
    rows.to_csv(new, sep="\t", index=False)
    alveus.evaluate(run.folder, new, out / "evaluate", jobs=1)
    rows[-2:].to_csv(new, sep="\t", index=False)  # a patient's two visits
    alveus.predict(run.folder, new, out / "predict", jobs=1)
    alveus.prepare(new.parent / f"{FILE_NAME}.nii.gz", out / "prepare", modality="GM", jobs=1)
    shutil.copytree(maps_cohort.parent, named := out / FILE_NAME)
    once = {"split": "person", "folds": 2, "epochs": 1, "jobs": 1}
    tiny = {"size": 16, "width": 2, "depths": "1,1,1,1"}
    alveus.reproduce("vecnn", named / "cohort.tsv", out / "reproduce", rows="cn-ad", set=tiny, **once)
    return {kind: out / kind / "report.html" for kind in ("run", "evaluate", "prepare", "reproduce")} | {
        "predict": next((out / "predict").glob("_img*.html"))
    }


def check_page(tab, path, text):
    tab.goto(path.as_uri())
    assert text in tab.inner_text("body")
    assert tab.locator("#injected").count() == 0
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for media, width in (("print", 670), ("screen", 360), ("screen", 700), ("screen", 1280)):  # A4's text
        tab.emulate_media(media=media)
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("kind", ["run", "evaluate", "prepare", "reproduce", "predict"])
def test_each_page_works_offline_fits_its_screen_and_shows_names_as_text(tab, pages, kind):
    check_page(tab, pages[kind], FILE_NAME if kind in ("prepare", "reproduce") else HOSTILE)


def test_a_patients_page_has_both_maps_percentiles_and_rates(tab, pages):
    tab.goto(pages["predict"].as_uri())
    assert tab.locator(".explained").count() == 2
    assert len(list(pages["predict"].parent.glob("_img*_explanation*.nii.gz"))) == 2
    assert "under the 5th percentile on both sides for the posterior cingulate" in tab.inner_text(".findings")
    assert tab.locator(".visits tr", has_text="Hippocampus").first.inner_text().endswith("%")


def test_the_viewer_keeps_left_on_the_left_and_follows_its_controls(tab, maps_run, tmp_path):
    alveus.predict(maps_run.folder, write_one_sided(tmp_path), tmp_path)
    tab.goto((tmp_path / "left.html").as_uri())
    viewer = tab.locator(".explained").first
    viewer.locator("output", has_text="z =").wait_for()
    axial = viewer.locator(".plane canvas").last

    def place():
        return [int(slider.input_value()) for slider in viewer.locator("[type=range]").all()]

    box = axial.bounding_box()
    axial.click(position={"x": box["width"] / 4, "y": box["height"] / 4})
    assert place()[:2] == pytest.approx([-42, 33], abs=1)  # the person's left, and front

    viewer.get_by_role("button", name="Left hippocampus").click()
    assert place() == pytest.approx(LEFT_HIPPOCAMPUS, abs=8)
    assert axial.evaluate(CENTRE_OF_RED) == pytest.approx((84 - 27) / 168, abs=0.05)
    letters = {
        each.inner_text(): each.bounding_box()["x"]
        for each in viewer.locator(".plane").last.locator("b").all()
    }
    assert letters["L"] < letters["R"]
    viewer.get_by_label("Show the map").uncheck()
    assert axial.evaluate(CENTRE_OF_RED) == 0

    before = axial.evaluate("canvas => canvas.toDataURL()")
    viewer.get_by_label("Axial position").fill("40")
    assert axial.evaluate("canvas => canvas.toDataURL()") != before
