import html
import json
import re
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pandas as pd
import pytest

import alveus
from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.methods import vecnn
from alveus.methods.experiments import Experiment, Protocol
from alveus.methods.linear import Linear
from alveus.methods.method import Variant
from alveus.methods.registry import find_method, find_paper, variants
from alveus.methods.settings import has_setting, with_settings
from alveus.networks.repbotnet import DEPTHS
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from tests.cohorts import rewritten

QUICK = {"jobs": 1, "folds": 2, "epochs": 1}
TINY = {"repbotnet-cesa": {"spacing": 12, "width": 2}, "vecnn": {"size": 16, "width": 2, "depths": "1,1,1,1"}}


def read(path):
    return pd.read_csv(path, sep="\t")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Four people in each of ADNI's four classes, and repeat scans of some."""
    folder = tmp_path_factory.mktemp("four")
    people = {"CN": 4, "MCI": 8, "AD": 4}
    table = read(path := write_synthetic_cohort(folder, people, spacing=4, modality="GM", compute=Compute(1)))
    early = table["subject"].isin(table["subject"][table["label"] == "MCI"].unique()[::2])
    table["label"] = table["label"].replace("MCI", "LMCI").mask(early, "EMCI")
    table.to_csv(path, sep="\t", index=False)
    return path


@pytest.fixture
def paper(monkeypatch):
    """Give `vecnn` a paper of other experiments, on a method that is fitted at once."""

    def install(*experiments, **protocol):
        split = Protocol(**{"unit": "scan", "folds": 2, "validation": 0.3} | protocol)
        rows = experiments or (Experiment("only", "main", "linear", {"spacing": 8}, {"accuracy": 99}),)
        monkeypatch.setattr(
            vecnn, "PAPER", replace(vecnn.PAPER, classes="CN,AD", protocol=split, experiments=rows)
        )

    return install


@pytest.mark.parametrize("method", TINY)
def test_every_row_of_a_paper_runs(method, cohort, tmp_path, monkeypatch):
    for layers in DEPTHS:  # the contract test has the true depths
        monkeypatch.setitem(DEPTHS, layers, (1, 1, layers // 50, 1))
    result = alveus.reproduce(method, cohort, tmp_path, set=TINY[method], **QUICK)
    table, page = result.table, result.report.read_text()
    assert list(table["row"]) == [row.name for row in find_paper(method).experiments]
    assert (
        table[["paper_split_accuracy", "by_person_accuracy"]].notna().all(axis=None) and result.failed.empty
    )
    assert table["leaky"].any() == ("The middle column is leaky" in page) == (method == "repbotnet-cesa")
    assert ("Time for one prediction" in page) == (method == "repbotnet-cesa")
    assert "<b>1 epoch</b>" in page and "Synthetic data" in page
    assert not [*tmp_path.rglob("*.pt"), *tmp_path.rglob("classifier*"), *tmp_path.rglob("model*")]


def test_every_papers_rows_name_methods_and_settings_that_exist():
    papers = {find_paper(name).title: find_paper(name) for name, variant in variants() if variant.paper}
    for each in papers.values():
        names = [row.name for row in each.experiments]
        assert len(set(names)) == len(names)
        for row in each.experiments:
            assert all(has_setting(find_method(row.method, "paper"), key) for key in row.changes)
            assert row.shares_parts_with in ("", *names)
        assert {timing.method for timing in each.timings} <= set(names)


def test_people_cross_sides_under_the_papers_split_alone(paper, maps_cohort, tmp_path):
    paper()
    page = alveus.reproduce("vecnn", maps_cohort, tmp_path, jobs=1).report.read_text()
    assert "Every setting is the paper's" in page and "Split by scan: 2 folds." in page
    for split, leaky in (("paper-split", True), ("by-person", False)):
        predictions = read(tmp_path / "only" / split / "predictions.tsv")
        assert len(predictions) == 20 and predictions["subject"].nunique() == 16
        assert (predictions.groupby("subject")["fold"].nunique().max() > 1) == leaky
        assert json.loads((tmp_path / "only" / split / "metrics.json").read_text())["leaky"] == leaky


def test_a_single_test_set_has_the_papers_share(paper, maps_cohort, tmp_path):
    paper(folds=0, test=0.25)
    alveus.reproduce("vecnn", maps_cohort, tmp_path, jobs=1, split="person")
    assert read(tmp_path / "only/by-person/predictions.tsv")["subject"].nunique() == 4
    assert not (tmp_path / "only/paper-split").exists()


def test_rows_add_up_nothing_is_fitted_twice_and_other_settings_are_refused(
    paper, maps_cohort, tmp_path, monkeypatch
):
    paper(*(Experiment(f"mm{size}", "main", "linear", {"spacing": size}) for size in (8, 12)), unit="person")
    fits, fit = [], Linear.fit
    monkeypatch.setattr(Linear, "fit", lambda self, *more: fits.append(self.spacing) or fit(self, *more))
    for rows in ("mm12", "mm8", "main"):
        table = alveus.reproduce("vecnn", maps_cohort, tmp_path, rows=rows, jobs=1).table
        assert len(table) == (1 if rows == "mm12" else 2)
    assert fits == [12, 12, 8, 8]

    with pytest.raises(AlveusError, match="--overwrite"):
        alveus.reproduce("vecnn", maps_cohort, tmp_path, seed=1, jobs=1)
    alveus.reproduce("vecnn", maps_cohort, tmp_path, rows="mm8", seed=1, overwrite=True, jobs=1)
    assert not (tmp_path / "mm12").exists()
    with pytest.raises(AlveusError, match="Its rows are mm8, mm12"):
        alveus.reproduce("vecnn", maps_cohort, tmp_path, rows="mm9")


def test_shared_parts_are_made_once_and_kept_until_the_last_row_has_used_them(
    paper, maps_cohort, tmp_path, monkeypatch
):
    rows = [
        Experiment(name, "main", "linear", {"spacing": size}, shares_parts_with="a" * (name == "b"))
        for name, size in {"a": 8, "b": 12}.items()
    ]
    paper(*rows, unit="person")
    made, fit = [], Linear.fit

    def fit_with_a_part(*arguments):
        if not (folder := arguments[-1].part("x").folder).exists():
            folder.mkdir(parents=True)
            made.append(folder)
        return fit(*arguments)

    monkeypatch.setattr(Linear, "fit", fit_with_a_part)
    for row, kept in {"a": True, "b": False}.items():
        alveus.reproduce("vecnn", maps_cohort, tmp_path, rows=row, split="person", jobs=1)
        assert [folder.exists() for folder in made] == [kept, kept]


def test_a_repeated_row_is_not_fitted_again_and_is_reported_before_the_next_begins(
    paper, maps_cohort, tmp_path, monkeypatch
):
    sizes = {"a": 8, "again": "8.0", "b": 12}
    paper(*(Experiment(name, "main", "linear", {"spacing": size}) for name, size in sizes.items()))
    fits, fit = [], Linear.fit

    def fit_until_b(self, *more):
        if self.spacing == 12:
            raise KeyboardInterrupt
        fits.append(self)
        return fit(self, *more)

    monkeypatch.setattr(Linear, "fit", fit_until_b)
    with pytest.raises(KeyboardInterrupt):
        alveus.reproduce("vecnn", maps_cohort, tmp_path, split="person", jobs=1)
    assert len(fits) == 2 and list(read(tmp_path / "results.tsv")["row"]) == ["a", "again"]


@pytest.mark.parametrize("in_table", [False, True])
def test_the_report_says_when_the_folds_are_not_the_papers(in_table, paper, maps_cohort, tmp_path):
    paper(Experiment("only", "main", "linear", {"spacing": 8}), unit="person", folds=4)
    if in_table:
        maps_cohort = rewritten(
            maps_cohort, tmp_path, lambda table: table.assign(fold=table["subject"].factorize()[0] // 2 % 2)
        )
    folds = None if in_table else 2
    page = alveus.reproduce("vecnn", maps_cohort, tmp_path, folds=folds, split="person", jobs=1).report
    text = html.unescape(page.read_text())
    assert "Every setting is the paper's" not in text and "It uses 4 folds" in text
    assert "Split by person: 2 folds" + (", from the table's fold column." if in_table else ".") in text


@pytest.mark.parametrize(
    "change", [{"rep": False}, {"attention": "none"}, {"last_stride": 2}, {"layers": 101}]
)
def test_set_cannot_erase_what_repbotnets_tables_compare(change):
    rows = [
        row for row in find_paper("repbotnet").experiments if row.group in ("attention", "ablation", "depth")
    ]
    methods = [with_settings(find_method(row.method, "paper"), change | row.changes) for row in rows]
    for group in ("attention", "ablation", "depth"):
        compared = [method for row, method in zip(rows, methods, strict=True) if row.group == group]
        assert len(set(compared)) == len(compared)


def test_a_row_that_cannot_run_says_why_and_the_rest_go_on(paper, maps_cohort, tmp_path):
    needs = {
        "labels CN, MCI": {"classes": "CN,MCI"},
        "pairs": {"needs_pairs": True},
        "--test": {"other_cohort": True},
        "": {},
    }
    paper(
        *(
            Experiment(f"r{n}", "main", "linear", {"spacing": 8}, **need)
            for n, need in enumerate(needs.values())
        )
    )
    table = alveus.reproduce("vecnn", maps_cohort, tmp_path / "some", folds=9, jobs=1, rows="r3").table
    assert table["paper_split_auc"][0] > 0.8 and "too few for 9 folds" in table["not_run"][0]
    table = alveus.reproduce("vecnn", maps_cohort, tmp_path / "all", jobs=1).table
    assert all(words in reason for words, reason in zip(needs, table["not_run"], strict=True))
    assert list(table["by_person_auc"].notna()) == [False, False, False, True]
    with pytest.raises(AlveusError, match=r"No experiment can run.*pairs"):
        alveus.reproduce("vecnn", maps_cohort, tmp_path / "none", rows="r1", jobs=1)


def test_a_second_cohort_is_tested_without_the_people_of_the_first_and_its_row_is_kept(
    paper, maps_cohort, tmp_path, monkeypatch
):
    paper()
    monkeypatch.setitem(vecnn.METHODS, "quick", Variant("", Linear(spacing=8)))
    people = read(maps_cohort)["subject"].unique()

    def part(name, chosen):
        def change(table):
            return table[table["subject"].isin(chosen)].assign(subject=f"{name}-" + table["subject"])

        return rewritten(maps_cohort, tmp_path / name, change)

    def run(rows, **options):
        return alveus.reproduce(
            "quick", first, tmp_path / "out", rows=rows, split="person", jobs=1, **options
        )

    def tested():
        return set(read(tmp_path / "out/other-cohort/by-person/predictions.tsv")["subject"])

    first, second, third = part("first", people[:12]), part("second", people[10:]), part("third", people[12:])
    run("cohorts", test=second)
    assert tested() == {f"second-{person}" for person in people[12:]}
    later = run("only")
    assert list(later.table["row"]) == ["only", "other-cohort"]
    assert "as they are in both: 2." in later.report.read_text()

    with pytest.raises(AlveusError, match=r"other --test scans.*second/changed\.tsv"):
        run("cohorts", test=third)
    assert len(run("cohorts", test=third, overwrite=True).table) == 2
    assert tested() == {f"third-{person}" for person in people[12:]}


def test_the_estimate_scales_two_steps_by_the_scans_and_epochs(maps_cohort, tmp_path, monkeypatch, capsys):
    """A step of four scans seems to take ten minutes, and each fold trains on about seven."""

    def stop(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(
        "alveus.training.rehearsal.time", SimpleNamespace(perf_counter=count(0, 600).__next__)
    )
    monkeypatch.setattr("alveus.workflows.reproduce.cross_validate", stop)
    options = QUICK | {"epochs": 100, "set": TINY["vecnn"], "precision": "bf16"}
    with pytest.raises(KeyboardInterrupt):
        alveus.reproduce("vecnn", maps_cohort, tmp_path, rows="vecnn", **options)
    assert re.search(r"vecnn: 2 to train, about [34] days", capsys.readouterr().err)
